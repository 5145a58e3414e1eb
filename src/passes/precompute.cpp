// Exporters leave arithmetic on weights in the graph: gates put in another order, a weight norm, a
// scale. Done at load, it gives a constant that a device can pack.

#include <algorithm>
#include <set>

#include "ops/ops.h"
#include "ops/viewed_constant.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace pippin {
namespace {

/// The most that a result may take: no more than the constants that it is made of.
int64_t allowance(std::span<const TensorView> operands) {
  std::set<const void*> seen;
  int64_t bytes = 0;
  for (const TensorView& view : operands) {
    if (seen.insert(view.data).second)
      bytes += std::min(view.element_count(), reach(view.shape, view.strides).size()) *
               size_of(view.dtype);
  }
  return bytes;
}

/// A reshape that strides can't express.
Value rearranged(Value value, const Extents& shape) {
  const auto source = viewed_constant(value.operand(0));
  if (!source || viewed_constant(value)) return {};
  if (element_count(shape) * size_of(source->view.dtype) > allowance({&source->view, 1})) return {};
  const Tensor result(source->view.dtype, shape);
  copy_elements(source->view, {result.data(), source->view.dtype, source->view.shape});
  return cast(value.graph().constant(Literal::of(result)), value.dtype());
}

Value precomputed(Value value) {
  const bool joins = value.as<Concat>() != nullptr;
  const auto shape = static_extents(value.shape());
  if (shape && value.as<Reshape>()) return rearranged(value, *shape);
  if (!shape || !(joins || value->op.flags().elementwise || value.as<Reduce>())) return {};

  std::vector<TensorView> operands;
  for (const Value operand : value->operands) {
    const auto literal = viewed_constant(operand);
    if (!literal) return {};
    operands.push_back(literal->view);
  }
  // Narrow weights can be joined as they are, but arithmetic would widen them.
  const DType dtype = joins ? operands[0].dtype : value.dtype();
  for (size_t i = 0; i < operands.size(); ++i) {
    if (operands[i].dtype != (joins ? dtype : value.operand(i).dtype())) return {};
  }
  if (element_count(*shape) * size_of(dtype) > allowance(operands)) return {};

  const Tensor result(dtype, *shape);
  within(describe(value->origins), [&] { value->op.evaluate({operands, result, {}}); });
  return cast(value.graph().constant(Literal::of(result)), value.dtype());
}

}  // namespace

Graph precompute_weights(Graph graph) { return rewrite(std::move(graph), precomputed); }

}  // namespace pippin
