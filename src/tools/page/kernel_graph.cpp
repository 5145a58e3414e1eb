#include "tools/page/kernel_graph.h"

#include <algorithm>
#include <map>

namespace pippin {
namespace {

/// The groups that a value comes from. A constant has none, and a view has its operands'.
using Sources = std::set<size_t>;

class Tracer {
 public:
  Tracer(const Executable& model, const Bindings& sizes)
      : model_(model), sizes_(sizes.begin(), sizes.end()) {
    for (const auto& op : model.source_ops) op_index_.emplace(op.get(), op_index_.size());
  }

  std::vector<KernelGroup> trace() {
    const Graph& graph = model_.program().graph();
    std::vector<Sources> inputs;
    for (const Value input : graph.inputs()) {
      inputs.push_back({groups_.size()});
      groups_.push_back(
          {.role = "input", .name = input.as<Input>()->name, .result = type_of(input)});
    }
    const std::vector<Sources> outputs = add(model_.program(), inputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      const auto& [name, value] = graph.outputs()[i];
      groups_.push_back(
          {.role = "output", .name = name, .reads = outputs[i], .result = type_of(value)});
    }
    return std::move(groups_);
  }

 private:
  std::string type_of(Value value) const {
    Shape shape;
    for (const Dim& size : value.shape()) shape.push_back(size.substituted(sizes_));
    return to_string(value.dtype()) + to_string(shape);
  }

  void add_ops(KernelGroup& group, const Origins& origins) const {
    for (const auto& origin : origins) {
      const size_t op = op_index_.at(origin.get());
      if (std::ranges::count(group.ops, op) == 0) group.ops.push_back(op);
    }
  }

  /// Each `add` takes the sources of a graph's inputs, and returns those of its outputs.
  std::vector<Sources> add(const Program& program, const std::vector<Sources>& inputs) {
    const Graph& graph = program.graph();
    std::vector<Sources> sources(graph.size());
    for (size_t i = 0; i < inputs.size(); ++i) sources[graph.inputs()[i]->id] = inputs[i];
    for (const Program::Round& round : program.rounds()) {
      for (const Program::Stage& stage : round.stages) {
        if (!stage.compiled) continue;
        std::vector<Sources> reads;
        for (const Value value : stage.reads) reads.push_back(sources[value->id]);
        const std::vector<Sources> writes = add(stage, reads);
        for (size_t i = 0; i < writes.size(); ++i) sources[stage.writes[i]->id] = writes[i];
      }
      for (const Program::Control& control : round.controls) add_control(control, sources);
    }
    std::vector<Sources> outputs;
    for (const Output& output : graph.outputs()) outputs.push_back(sources[output.value->id]);
    return outputs;
  }

  std::vector<Sources> add(const Program::Stage& stage, const std::vector<Sources>& inputs) {
    const Graph& graph = stage.compiled->graph();
    std::vector<Sources> sources(graph.size());
    for (size_t i = 0; i < inputs.size(); ++i) sources[graph.inputs()[i]->id] = inputs[i];
    const std::vector<KernelInfo>& kernels = stage.compiled->kernels();
    std::vector<size_t> homes;  // By kernel.
    for (const KernelInfo& kernel : kernels) {
      homes.push_back(group_for(kernel, model_.targets().devices[stage.device]->name()));
      for (const Value node : kernel.nodes) sources[node->id] = {homes.back()};
    }
    for (const Value node : graph.nodes()) {
      if (!sources[node->id].empty()) continue;
      for (const Value operand : node->operands)
        sources[node->id].merge(Sources(sources[operand->id]));
    }
    for (size_t k = 0; k < kernels.size(); ++k) {
      for (const Value node : kernels[k].nodes) {
        for (const Value operand : node->operands) {
          const Sources& from = sources[operand->id];
          groups_[homes[k]].reads.insert(from.begin(), from.lower_bound(homes[k]));
        }
      }
    }
    std::vector<Sources> outputs;
    for (const Output& output : graph.outputs()) outputs.push_back(sources[output.value->id]);
    return outputs;
  }

  size_t group_for(const KernelInfo& kernel, std::string_view device) {
    KernelGroup own{.role = "kernel", .device = std::string(device)};
    add_ops(own, kernel.origins);
    const bool continues = !groups_.empty() && groups_.back().device == device &&
                           !groups_.back().ops.empty() && !own.ops.empty() &&
                           groups_.back().ops[0] == own.ops[0];
    KernelGroup& group = continues ? groups_.back() : groups_.emplace_back(std::move(own));
    add_ops(group, kernel.origins);
    if (std::ranges::count(group.kernels, kernel.name) == 0) group.kernels.push_back(kernel.name);
    if (!kernel.nodes.empty()) group.result = type_of(kernel.nodes.back());
    return groups_.size() - 1;
  }

  /// What its subgraphs read is shown as passing through it.
  void add_control(const Program::Control& control, std::vector<Sources>& sources) {
    const Sources own{groups_.size()};
    KernelGroup group{.role = "control", .kernels = {std::string(control.node->op.name())}};
    add_ops(group, control.node->origins);
    for (const Value operand : control.node->operands)
      group.reads.merge(Sources(sources[operand->id]));
    groups_.push_back(std::move(group));

    Sources results;
    for (const Program& inner : control.subprograms) {
      for (Sources& output : add(inner, std::vector(inner.graph().inputs().size(), own)))
        results.merge(output);
    }
    for (const Value result : control.results)
      sources[result->id] = results.empty() ? own : results;
  }

  const Executable& model_;
  std::map<std::string, Dim> sizes_;
  std::map<const SourceOp*, size_t> op_index_;
  std::vector<KernelGroup> groups_;
};

}  // namespace

std::vector<KernelGroup> kernel_graph(const Executable& model, const Bindings& sizes) {
  return Tracer(model, sizes).trace();
}

}  // namespace pippin
