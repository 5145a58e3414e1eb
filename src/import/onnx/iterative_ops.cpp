// Ops that take several rounds over their input, and so are loops.

#include "import/activations.h"
#include "import/arranging.h"
#include "import/onnx/loops.h"
#include "import/onnx/op_reader.h"
#include "ops/axes.h"
#include "ops/indexing.h"
#include "ops/ops.h"
#include "ops/ordering.h"

namespace pippin::importer::onnx {
namespace {

Value import_cum_prod(OpReader& op) {
  const auto axes = op.fixed_list("axis", 1);
  check_length("axis", axes.size(), 1);
  const int64_t axis = axes[0];
  const auto directed = [&](Value x) {
    return op.flag("reverse") ? slice(x, axis, {}, {}, -1) : x;
  };
  Value x = directed(op.input(0));
  if (op.flag("exclusive")) x = narrow(pad(x, axis, 1, 0, scalar_like(x, 1)), axis, 0, x.dim(axis));
  return directed(cumulate(op.scope(), Fn::mul, x, axis));
}

Value import_log_cum_sum_exp(OpReader& op) {
  return cumulate(op.scope(), Fn::logaddexp, op.input(0), op.integer("axis", 0));
}

/// One step of Gaussian elimination with partial pivoting, on [batch, n, n].
Turn eliminate(Value column, Value matrices, Value product) {
  Graph& graph = matrices.graph();
  const Value rows = iota(graph, matrices.dim(1));
  const auto is = [](Value a, Value b) { return apply(Fn::equal, a, b); };
  const Value sizes = select(apply(Fn::less, rows, column), scalar_like(matrices, -1),
                             abs(gather(matrices, column, 2)));
  const Value best = argmax(sizes, 1, KeepDims::yes);
  const Value order = select(is(rows, column), best, select(is(rows, best), column, rows));
  const Value swapped = gather_at(matrices, in_batches(matrices, order, 1, 1));

  const Value pivot_row = gather(swapped, column, 1);
  const Value pivot = unsqueeze(gather(pivot_row, column, 1), {1});
  const Value zero = scalar_like(pivot, 0);
  const Value is_changed =
      apply(Fn::logical_and, apply(Fn::less, column, rows), not_equal(pivot, zero));
  const Value factors = select(is_changed, gather(swapped, column, 2) / pivot, zero);
  return {{swapped - unsqueeze(factors, {2}) * unsqueeze(pivot_row, {1}),
           product * select(is(best, column), pivot, -pivot)}};
}

Value import_det(OpReader& op) {
  const Value x = op.input(0);
  const Dim& size = x.dim(-2);
  const Shape batch = batch_axes(x.shape());
  op.graph().require(
      {x.dim(-1), Requirement::Relation::equal, size, "the matrices are not square"});
  const Objects start{reshape(x, {element_count(batch), size, size}),
                      broadcast_to(scalar_like(x, 1), {element_count(batch), 1})};
  const Objects end = repeat(op.scope(), {dim_value(op.graph(), size)}, start,
                             [](Value column, const Objects& carried) {
                               return eliminate(column, carried[0].tensor(), carried[1].tensor());
                             });
  return reshape(end[1].tensor(), batch);
}

/// The stable, lexicographic order of a matrix's rows: one sort for each column, from the last.
Value order_of_rows(Scope& scope, Value rows) {
  const Dim& count = rows.dim(0);
  if (rows.dim(1) == 1) return argsort(squeeze(rows, {1}), 0, Order::ascending, count);
  const Objects columns{slice(transpose(rows), 0, {}, {}, -1)};
  return scan(scope, {iota(rows.graph(), count)}, columns,
              [&](const Objects& carried, const Objects& column) {
                const Value order = carried[0].tensor();
                return Turn{{gather(
                    order,
                    argsort(gather(column[0].tensor(), order, 0), 0, Order::ascending, count), 0)}};
              })[0]
      .tensor();
}

/// As in NumPy, NaNs count as one value.
Results import_unique(OpReader& op) {
  Graph& graph = op.graph();
  const Value x = op.has("axis") ? op.input(0) : reshape(op.input(0), {-1});
  const int64_t axis = op.integer("axis", 0);
  const Value rows = flatten(move_axis(x, axis, 0), 1);
  const Value order = order_of_rows(op.scope(), rows);

  const Value places = iota(graph, rows.dim(0));
  const Value own = gather(rows, order, 0);
  const Value previous = gather(own, relu(places - 1), 0);
  const Value has_number =
      apply(Fn::logical_or, apply(Fn::equal, own, own), apply(Fn::equal, previous, previous));
  const Value differences =
      cast(apply(Fn::logical_and, not_equal(own, previous), has_number), DType::i64);
  const Value is_new = apply(Fn::logical_or, is_below(places, 1),
                             is_above(reduce(Reduction::sum, differences, {1}, KeepDims::no), 0));

  const Dim count = op.translation().sizes(count_true(is_new))[0];
  Value firsts = gather(order, squeeze(argwhere(is_new, count), {1}), 0);
  Value inverse = scatter(places, order, cumsum(cast(is_new, DType::i64), 0) - 1, 0);
  if (!op.flag("sorted", true)) {
    const Value by_first = argsort(firsts, 0, Order::ascending, count);
    firsts = gather(firsts, by_first, 0);
    inverse = gather(argsort(by_first, 0, Order::ascending, count), inverse, 0);
  }
  const Value counts = scatter(broadcast_to(dim_value(graph, 0), {count}), inverse,
                               broadcast_to(dim_value(graph, 1), inverse.shape()), 0, Update::add);
  return {gather(x, firsts, axis), firsts, inverse, counts};
}

constexpr Rule kIterativeRules[] = {
    {"CumProd", import_cum_prod},
    {"Det", import_det},
    {"LogCumSumExp", import_log_cum_sum_exp},
    {"Unique", import_unique},
};

}  // namespace

std::span<const Rule> iterative_rules() { return kIterativeRules; }

}  // namespace pippin::importer::onnx
