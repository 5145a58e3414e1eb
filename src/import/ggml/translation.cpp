#include "import/ggml/translation.h"

#include "base/fork.h"
#include "import/ggml/op_reader.h"
#include "import/ggml/weights.h"
#include "ops/blocks.h"

namespace pippin::ggml {
namespace {

const OpTable& op_table() {
  return once([] {
    OpTable all;
    add_attention_ops(all);
    add_elementwise_ops(all);
    add_expert_ops(all);
    add_layer_ops(all);
    add_movement_ops(all);
    add_recurrent_ops(all);
    return all;
  });
}

Value stored_result(const OpReader& op) {
  const Tensor& node = op.node;
  const auto found = op_table().find(node.op);
  check(found != op_table().end(), "no translation of {}", node.op);
  Value result = found->second(op);
  if (result.dtype() != node.type->stored) result = encode(*node.type, result);
  check(result.shape() == shape_of(node.layout().shape), "expected a result of {}, but found {}",
        node.layout().shape, result.shape());
  return result;
}

}  // namespace

const Tensor& OpReader::source(size_t index) const {
  check(has(index), "source {} is missing", index);
  return *node.src[index];
}

bool OpReader::is_compressed(size_t index) const {
  return source(index).type->has_blocks() && source(index).owner().weights;
}

Value OpReader::input(size_t index) const {
  const Tensor& tensor = source(index);
  if (is_compressed(index)) return tensor.owner().weights->compressed(tensor, graph);
  return decode(*tensor.type, stored(index));
}

Value OpReader::factor(size_t index) const {
  const Tensor& tensor = source(index);
  const Weights* weights = tensor.owner().weights;
  // A product's first parameter is 0, unless the model asks for the precision of f32.
  const bool may_round =
      tensor.type->has_blocks() ||
      (is_narrow(tensor.type->stored) && tensor.ne[0] % Blocks::kMultiple == 0 && integer(0) == 0);
  if (!weights || !weights->keeps_blocks || !may_round || !tensor.view().is_dense())
    return input(index);
  return graph.add(Blocks{std::string(tensor.type->name)}, {stored(index)});
}

Translation translate(std::span<const Tensor* const> nodes) {
  Translation result;
  Graph& graph = result.graph;
  Memory memory(graph);
  for (size_t i = 0; i < nodes.size(); ++i) {
    const Tensor& node = *nodes[i];
    graph.set_origins({std::make_shared<SourceOp>(SourceOp{node.op, text("node{}", i)})});
    memory.write(node, stored_result(OpReader(node, memory, graph)));
  }
  result.outputs = memory.add_outputs();
  result.inputs = memory.inputs();
  return result;
}

}  // namespace pippin::ggml
