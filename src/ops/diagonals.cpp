#include "ops/diagonals.h"

#include "ir/typing.h"
#include "ops/elementwise.h"

namespace pippin {

Type Diagonals::infer(const Typing& in) const {
  in.require(in[0].rank() == 1, "expected a list");
  in.require_at_most(0, rows, "the number of rows is negative");
  in.require_at_most(rows, in[0].shape[0], "the list is too short");
  return {in[0].dtype, {rows, in[0].shape[0] - rows}};
}

Layout Diagonals::view(const Layout& from, const Extents& to, const Bindings&) const {
  const int64_t stride = from.strides[0];
  return {to, {-stride, stride}, from.offset + to[0] * stride};
}

Value causal_bias(Graph& graph, DType dtype, const Dim& queries, const Dim& keys) {
  const Value is_visible =
      apply(Fn::less_equal, iota(graph, queries + keys), dim_value(graph, queries));
  const Value list = select(is_visible, scalar(graph, dtype, 0), scalar(graph, dtype, -HUGE_VAL));
  return graph.add(Diagonals{queries}, {list});
}

}  // namespace pippin
