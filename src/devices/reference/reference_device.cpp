#include "devices/reference/reference_device.h"

#include "passes/probes.h"

namespace pippin {
namespace {

class ReferenceGraph final : public CompiledGraph {
 public:
  explicit ReferenceGraph(Graph graph) : graph_(std::move(graph)), last_user_(graph_.size()) {
    for (const Value node : graph_.nodes()) {
      for (const Value operand : node->operands) last_user_[operand->id] = node;
      if (node.as<Input>() || node.as<Constant>()) continue;
      kernels_.push_back(describe_kernel(text("reference {}", node->op.name()), {node}));
    }
    for (const Output& output : graph_.outputs()) last_user_[output.value->id] = {};
  }

  const Graph& graph() const override { return graph_; }
  const std::vector<KernelInfo>& kernels() const override { return kernels_; }

  Schedule bind(const Call& call) const override {
    Schedule schedule;
    schedule.steps.push_back({"reference", [this, bindings = call.bindings](const Frame& frame) {
                                run(frame, bindings);
                              }});
    return schedule;
  }

 private:
  /// Inputs are copied first and outputs last, so no overlap between them can matter.
  void run(const Frame& frame, const Bindings& bindings) const {
    std::vector<Tensor> values(graph_.size());
    for (size_t i = 0; i < frame.inputs.size(); ++i) {
      values[graph_.inputs()[i]->id] = Tensor::copy_of(frame.inputs[i]);
    }
    const auto view_of = [&](Value value) {
      return value.as<Constant>() ? value.as<Constant>()->value.view : values[value->id].view();
    };
    for (const KernelInfo& kernel : kernels_) {
      const Value node = kernel.nodes[0];
      std::vector<TensorView> operands;
      for (const Value operand : node->operands) operands.push_back(view_of(operand));
      within(describe(node->origins), [&] {
        values[node->id] = Tensor(node.dtype(), evaluate(node.shape(), bindings));
        node->op.evaluate({operands, values[node->id], bindings});
      });
      show_to_probes(node, values[node->id]);
      for (const Value operand : node->operands) {
        if (last_user_[operand->id] == node) values[operand->id] = {};
      }
    }
    for (size_t i = 0; i < frame.outputs.size(); ++i) {
      copy_elements(view_of(graph_.outputs()[i].value), frame.outputs[i]);
    }
  }

  Graph graph_;
  std::vector<Value> last_user_;
  std::vector<KernelInfo> kernels_;
};

class ReferenceDevice final : public Device {
 public:
  std::string_view name() const override { return "reference"; }
  bool supports(Value node) const override { return !node->op.is_composite(); }
  std::unique_ptr<const CompiledGraph> compile(Graph graph, Precision) const override {
    return std::make_unique<ReferenceGraph>(std::move(graph));
  }
};

}  // namespace

std::unique_ptr<Device> make_reference_device() { return std::make_unique<ReferenceDevice>(); }

}  // namespace pippin
