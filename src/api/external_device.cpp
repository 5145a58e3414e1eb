#include "api/external_device.h"

#include <algorithm>

#include "ir/printer.h"
#include "pippin/model.h"
#include "runtime/precision.h"

namespace pippin {
namespace {

/// Gives a field as an attribute, if it is of a kind that needs no printing.
struct PlainField {
  using Plain = std::optional<experimental::Attribute>;

  Plain operator()(const auto*) const { return {}; }
  Plain operator()(bool* field) const { return int64_t{*field}; }
  Plain operator()(int* field) const { return int64_t{*field}; }
  Plain operator()(int64_t* field) const { return *field; }
  Plain operator()(double* field) const { return *field; }
  Plain operator()(Extents* field) const { return *field; }
  Plain operator()(Choice field) const { return std::string(field.names[*field.index]); }
  Plain operator()(Axes* field) const {
    return Extents(std::vector<int64_t>(field->begin(), field->end()));
  }
  Plain operator()(Dim* field) const { return field->is_constant() ? field->value() : Plain(); }
  Plain operator()(Shape* field) const {
    return field->size() <= kMaxRank ? Plain(static_extents(*field)) : Plain();
  }
};

experimental::Subgraph subgraph_of(const Graph& graph, bool may_narrow) {
  experimental::Subgraph subgraph;
  for (const Value node : graph.nodes()) subgraph.nodes.emplace_back(*node, may_narrow);
  for (const Value input : graph.inputs()) subgraph.inputs.push_back(subgraph.nodes[input->id]);
  for (const Output& output : graph.outputs()) {
    subgraph.outputs.push_back(subgraph.nodes[output.value->id]);
  }
  return subgraph;
}

class ExternalGraph final : public CompiledGraph {
 public:
  ExternalGraph(std::shared_ptr<const experimental::Device> device, Graph graph, bool may_narrow)
      : device_(std::move(device)),
        graph_(std::move(graph)),
        compiled_(device_->compile(subgraph_of(graph_, may_narrow))) {
    check(compiled_ != nullptr, "{} compiled nothing", device_->name());
    std::vector<Value> nodes = graph_.nodes();
    std::erase_if(nodes, [](Value node) { return node.as<Input>() || node.as<Constant>(); });
    kernels_.push_back(describe_kernel(device_->name(), std::move(nodes)));
  }

  const Graph& graph() const override { return graph_; }
  const std::vector<KernelInfo>& kernels() const override { return kernels_; }

  Schedule bind(const Call& call) const override {
    Schedule schedule;
    const bool overlaps = !call.aliases.empty();
    schedule.steps.push_back({.kernel = kernels_[0].name,
                              .run = [this, overlaps](const Frame& frame) { run(frame, overlaps); },
                              .origins = &kernels_[0].origins});
    return schedule;
  }

 private:
  /// Whatever is strided or overlaps goes by a copy.
  void run(const Frame& frame, bool overlaps) const {
    std::vector<Tensor> copies;
    std::vector<TensorView> inputs;
    std::vector<TensorView> outputs;
    for (const TensorView& view : frame.inputs) {
      const bool is_usable = view.is_dense() && !overlaps;
      inputs.push_back(is_usable ? view : copies.emplace_back(Tensor::copy_of(view)).view());
    }
    for (const TensorView& view : frame.outputs) {
      outputs.push_back(view.is_dense() ? view
                                        : copies.emplace_back(view.dtype, view.shape).view());
    }
    compiled_->run(inputs, outputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!frame.outputs[i].is_dense()) copy_elements(outputs[i], frame.outputs[i]);
    }
  }

  std::shared_ptr<const experimental::Device> device_;
  Graph graph_;
  std::unique_ptr<const experimental::CompiledSubgraph> compiled_;
  std::vector<KernelInfo> kernels_;
};

class ExternalDevice final : public Device {
 public:
  ExternalDevice(std::shared_ptr<const experimental::Device> device, Precision precision)
      : device_(std::move(device)), name_(device_->name()), may_narrow_(may_narrow(precision)) {}

  std::string_view name() const override { return name_; }
  DeviceTraits traits() const override {
    return {DeviceTraits::Kind::accelerator, device_->description(), device_->memory_bytes()};
  }
  bool supports(Value node) const override { return refusal(node).empty(); }
  std::string refusal(Value node) const override { return device_->refusal({*node, may_narrow_}); }
  std::unique_ptr<const CompiledGraph> compile(Graph graph, Precision) const override {
    return std::make_unique<ExternalGraph>(device_, std::move(graph), may_narrow_);
  }

 private:
  std::shared_ptr<const experimental::Device> device_;
  std::string name_;
  bool may_narrow_;
};

}  // namespace

std::unique_ptr<Device> adapt(std::shared_ptr<const experimental::Device> device,
                              Precision precision) {
  return std::make_unique<ExternalDevice>(std::move(device), precision);
}

namespace experimental {

std::string_view Node::op() const { return node_->op.name(); }
size_t Node::index() const { return node_->id; }
DType Node::dtype() const { return node_->type.dtype; }

std::vector<Node> Node::operands() const {
  std::vector<Node> all;
  for (const Value operand : node_->operands) all.emplace_back(*operand, may_narrow_);
  return all;
}

Attribute Node::attribute(std::string_view name) const {
  const Attributes all = node_->op.attributes();
  const auto found = std::ranges::find(all, name, &pippin::Attribute::name);
  check(found != all.end(), "{} has no attribute \"{}\"", op(), name);
  if (const auto plain = std::visit(PlainField(), found->field)) return *plain;
  return attribute_texts(node_->op)[found - all.begin()].substr(name.size() + 1);
}

TensorView Node::constant() const {
  const auto* constant = node_->op.as<Constant>();
  check(constant != nullptr, "{} is not a constant", op());
  return constant->value.view;
}

DType Node::narrowest_dtype() const {
  if (!may_narrow_ || dtype() != DType::f32 || node_->origins.empty()) return dtype();
  return node_->origins[0]->narrow.value_or(dtype());
}

Extents Node::shape() const {
  Extents sizes;
  for (const Dim& size : node_->type.shape) sizes.push_back(size.is_constant() ? size.value() : -1);
  return sizes;
}

void copy(const TensorView& from, const TensorView& to) {
  check(from.shape == to.shape, "cannot copy the shape {} to {}", from.shape, to.shape);
  copy_elements(from, to);
}

}  // namespace experimental
}  // namespace pippin
