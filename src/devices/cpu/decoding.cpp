#include "devices/cpu/decoding.h"

#include "ops/ops.h"
#include "passes/rewrite.h"

namespace pippin::cpu {
namespace {

bool is_few(const Dim& queries) {
  return queries.is_constant() && queries.value() <= kMostDirectQueries;
}

/// The same views of the f16 values that it was widened from, or null.
Value unwidened(Value value) {
  if (is_widening(value))
    return value.operand(0).dtype() == DType::f16 ? value.operand(0) : Value();
  const Value source = value->op.is_view() ? unwidened(value.operand(0)) : Value();
  return source ? value.graph().add(value->op, {source}) : Value();
}

/// Exchanges the last axis of the heads with the queries, of which there is one.
Value turned(Value x) {
  if (x.rank() < 3) return x;
  Shape shape = x.shape();
  std::swap(shape[shape.size() - 3], shape[shape.size() - 2]);
  return reshape(x, shape);
}

Value for_decoding(Value node) {
  if (!node.as<Attention>() || !is_few(node.dim(-2))) return {};
  std::vector<Value> operands = node->operands;
  const Value keys = unwidened(operands[1]);
  const Value values = unwidened(operands[2]);
  const bool are_narrow = keys && values;
  if (are_narrow) std::tie(operands[1], operands[2]) = std::pair(keys, values);

  const auto is_shared = [](Value x) { return x.rank() < 3 || x.dim(-3) == 1; };
  if (node.dim(-2) != 1 || is_shared(operands[0]) || !is_few(operands[0].dim(-3)) ||
      !is_shared(operands[1]) || !is_shared(operands[2]))
    return are_narrow ? node.graph().add(node->op, operands) : Value();
  operands[0] = turned(operands[0]);
  if (operands.size() == 4) operands[3] = turned(operands[3]);
  return turned(node.graph().add(node->op, operands));
}

}  // namespace

Graph prepare_decoding(Graph graph) { return rewrite(std::move(graph), for_decoding); }

}  // namespace pippin::cpu
