#include "ops/ops.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace pippin {
namespace {

/// Views the reduced axes as one last axis.
Value reduce_along_rows(Value value) {
  const auto* op = value.as<Reduce>();
  if (!op || op->axes == Axes{value.rank() - 1}) return {};
  const Value x = value.operand(0);
  std::vector<int64_t> order;
  Shape rows;
  for (const int axis : all_axes(x.rank())) {
    if (std::binary_search(op->axes.begin(), op->axes.end(), axis)) continue;
    order.push_back(axis);
    rows.push_back(x.shape()[axis]);
  }
  order.insert(order.end(), op->axes.begin(), op->axes.end());
  rows.push_back(element_count(permuted(x.shape(), op->axes)));
  return reshape(reduce(op->kind, reshape(transpose(x, order), rows), {-1}, KeepDims::yes),
                 value.shape());
}

}  // namespace

Graph prepare_fusion(const Graph& graph) { return rewrite(graph, reduce_along_rows); }

}  // namespace pippin
