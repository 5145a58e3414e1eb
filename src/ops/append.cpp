#include "ops/append.h"

#include "ir/typing.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/views.h"

namespace pippin {

Type Append::infer(const Typing& in) const {
  in.require(in[0].rank() == 4 && in[1].rank() == 4, "expected a cache and rows of rank 4");
  in.require(in[0].dtype == in[1].dtype, "the element types differ");
  in.require(in[2].rank() == 1 && in[2].dtype == DType::i64, "expected a list of i64 starts");
  Shape shape = in[0].shape;
  for (const int axis : {0, 1, 3}) {
    in.require_equal(shape[axis], in[1].shape[axis], "the rows don't fit the cache");
  }
  in.require_equal(shape[0], in[2].shape[0], "expected a start for each entry of the batch");
  in.require_at_most(in[1].shape[2], used, "there are more new rows than rows in use");
  shape[2] = max(shape[2], used);
  return {in[0].dtype, shape};
}

Value Append::decompose(std::span<const Value> in) const {
  const Value cache = in[0];
  const Value rows = in[1];
  Graph& graph = cache.graph();
  const Dim length = max(cache.dim(2), used);
  const Dim last_start = min(cache.dim(2), used - rows.dim(2));
  const Value starts = flat_index({in[2]}, {last_start + 1}, Negative::refused);

  // Each row of the result picks one of: the old rows, the new rows, a row of zeros.
  const Value choices = pad(concat({cache, rows}, 2), 2, 0, 1, scalar_like(cache, 0));
  const Value row = iota(graph, length);
  const Value since = row - unsqueeze(starts, {1, 2});
  const Value is_old = apply(Fn::logical_or, apply(Fn::less, since, scalar_like(since, 0)),
                             apply(Fn::less_equal, dim_value(graph, used), row));
  const Value later =
      minimum(since, dim_value(graph, rows.dim(2))) + dim_value(graph, cache.dim(2));
  return gather_at(choices,
                   {unsqueeze(iota(graph, cache.dim(0)), {1, 2}),
                    unsqueeze(iota(graph, cache.dim(1)), {1}), select(is_old, row, later)});
}

}  // namespace pippin
