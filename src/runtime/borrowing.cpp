#include "runtime/borrowing.h"

#include "ops/dequantize.h"
#include "ops/known_values.h"

namespace pippin {
namespace {

static_assert(kMostUnborrowedElements == KnownValues::kMaxElements);

/// By node.
std::vector<bool> borrowed_constants(const Graph& graph) {
  std::vector<bool> is_compressed(graph.size());
  std::vector<bool> is_borrowed(graph.size());
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    const int id = (*node)->id;
    if (node->as<Dequantize>() || is_compressed[id]) {
      for (const Value operand : (*node)->operands) is_compressed[operand->id] = true;
    } else if (const auto* constant = node->as<Constant>()) {
      const TensorView& view = constant->value.view;
      is_borrowed[id] = is_float(view.dtype) && view.element_count() > kMostUnborrowedElements;
    }
  }
  return is_borrowed;
}

class BorrowingGraph final : public CompiledGraph {
 public:
  BorrowingGraph(Graph graph, const Compiler& compile)
      : graph_(std::move(graph)), inner_(compile(with_weights_as_inputs())) {
    kernels_ = inner_->kernels();
    for (KernelInfo& kernel : kernels_) {
      for (Value& node : kernel.nodes) node = graph_.nodes()[node->id];
    }
  }

  const Graph& graph() const override { return graph_; }
  const std::vector<KernelInfo>& kernels() const override { return kernels_; }

  Schedule bind(const Call& call) const override {
    std::vector<TensorView> inputs(call.inputs.begin(), call.inputs.end());
    inputs.insert(inputs.end(), weights_.begin(), weights_.end());
    Schedule schedule = inner_->bind({call.bindings, inputs, call.outputs, call.aliases});
    for (Buffer& buffer : schedule.buffers) {
      if (buffer.kind == Buffer::Kind::input && buffer.index >= std::ssize(call.inputs))
        buffer = {Buffer::Kind::constant, 0, inputs[buffer.index].data};
    }
    return schedule;
  }

 private:
  /// Every node keeps its id. A stage's own inputs are its first nodes, so they keep their places.
  Graph with_weights_as_inputs() {
    const std::vector<bool> is_borrowed = borrowed_constants(graph_);
    Graph result;
    for (const Value node : graph_.nodes()) {
      result.set_origins(node->origins);
      if (is_borrowed[node->id]) {
        weights_.push_back(node.as<Constant>()->value.view);
        result.input(text("%borrowed {}", node->id), node.type());
        continue;
      }
      std::vector<Value> operands;
      for (const Value operand : node->operands) operands.push_back(result.nodes()[operand->id]);
      result.add(node->op, std::move(operands));
    }
    for (const Output& output : graph_.outputs())
      result.output(output.name, result.nodes()[output.value->id]);
    return result;
  }

  Graph graph_;
  std::vector<TensorView> weights_;
  std::unique_ptr<const CompiledGraph> inner_;
  std::vector<KernelInfo> kernels_;
};

}  // namespace

std::unique_ptr<const CompiledGraph> compile_borrowing(Graph graph, const Compiler& compile) {
  return std::make_unique<BorrowingGraph>(std::move(graph), compile);
}

}  // namespace pippin
