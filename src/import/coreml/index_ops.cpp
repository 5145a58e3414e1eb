// Ops that take indices, or find them.

#include "import/activations.h"
#include "import/coreml/op_reader.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/ordering.h"
#include "ops/suppression.h"
#include "ops/views.h"

namespace pippin::importer::coreml {
namespace {

/// From iOS 17, a negative index is out of range, which is undefined unless the op asks for a
/// check. Without one, it goes on counting from the end.
Negative negative_indices(OpReader& op) {
  return op.flag("validate_indices") ? Negative::refused : Negative::from_end;
}

Value indices_along(OpReader& op, Value x, int64_t axis) {
  const Value indices = op.input("indices");
  const Negative negative = negative_indices(op);
  return negative == Negative::refused ? flat_index({indices}, {x.dim(axis)}, negative) : indices;
}

// The gathers widen only the elements that they pick, not the whole table.

Value import_gather(OpReader& op) {
  const Value x = op.stored("x");
  const int64_t axis = op.integer("axis", 0);
  const int64_t batch_rank = op.integer("batch_dims", 0);
  if (batch_rank == 0) return gather(x, indices_along(op, x, axis), axis);
  return gather_at(x, in_batches(x, op.input("indices"), axis, batch_rank), negative_indices(op));
}

Value import_gather_along_axis(OpReader& op) {
  const Value x = op.stored("x");
  return gather_at(x, along_axis(x, op.input("indices"), op.integer("axis", 0)),
                   negative_indices(op));
}

Value import_gather_nd(OpReader& op) {
  return gather_at(op.stored("x"), as_tuples(op.input("indices"), op.integer("batch_dims", 0)),
                   negative_indices(op));
}

Update update_mode(OpReader& op) {
  using enum Update;
  return choose<Update>("mode", op.string("mode", "add"),
                        {{"update", replace},
                         {"add", add},
                         {"sub", sub},
                         {"mul", mul},
                         {"div", div},
                         {"min", min},
                         {"max", max}});
}

Value import_scatter(OpReader& op) {
  const Value x = op.input("data");
  const int64_t axis = op.integer("axis", 0);
  return scatter(x, indices_along(op, x, axis), op.input("updates"), axis, update_mode(op));
}

Value import_scatter_along_axis(OpReader& op) {
  const Value x = op.input("data");
  return scatter_at(x, along_axis(x, op.input("indices"), op.integer("axis", 0)),
                    op.input("updates"), update_mode(op), negative_indices(op));
}

Value import_scatter_nd(OpReader& op) {
  return scatter_at(op.input("data"), as_tuples(op.input("indices")), op.input("updates"),
                    update_mode(op), negative_indices(op));
}

/// Positions along an axis of `length`, in the type that `parameter` names.
Value as_declared(OpReader& op, std::string_view parameter, Value positions, const Dim& length) {
  const auto dtype = choose<DType>(parameter, op.string(parameter, "int32"),
                                   {{"int32", DType::i32}, {"uint16", DType::u16}});
  if (dtype == DType::u16) {
    op.graph().require({length, Requirement::Relation::at_most, 1 << 16,
                        "the axis is too long for indices of uint16"});
  }
  return cast(positions, dtype);
}

template <Value (*find)(Value, int64_t, KeepDims)>
Value import_reduce_arg(OpReader& op) {
  const Value x = op.input("x");
  const int64_t axis = op.integer("axis", -1);
  const Value positions = find(x, axis, op.flag("keep_dims") ? KeepDims::yes : KeepDims::no);
  return as_declared(op, "output_dtype", positions, x.dim(axis));
}

Order order_of(OpReader& op) { return op.flag("ascending") ? Order::ascending : Order::descending; }

Value import_argsort(OpReader& op) {
  const Value x = op.input("x");
  const int64_t axis = op.integer("axis", -1);
  return cast(argsort(x, axis, order_of(op), x.dim(axis)), DType::i32);
}

/// The results are sorted whether or not `sort` asks for it.
Results import_topk(OpReader& op) {
  const Value x = op.input("x");
  const int64_t axis = op.integer("axis", -1);
  const std::vector<Dim> k = op.has("k") ? op.dims("k") : std::vector<Dim>{1};
  check_length("k", k.size(), 1);
  const Value positions = argsort(x, axis, order_of(op), k[0] == -1 ? x.dim(axis) : k[0]);
  const Value values = gather_at(x, along_axis(x, positions, axis));
  if (op.integer("return_indices", 1) == 0) return {values};
  return {values, as_declared(op, "output_indices_dtype", positions, x.dim(axis))};
}

Value import_cumsum(OpReader& op) {
  return cumsum(op.input("x"), op.integer("axis", 0),
                {.exclusive = op.flag("exclusive"), .reverse = op.flag("reverse")});
}

Value import_non_zero(OpReader& op) {
  const Value mask = cast(op.input("x"), DType::boolean);
  return cast(argwhere(mask, op.translation().sizes(count_true(mask)).front()), DType::i32);
}

/// From iOS 17, the boxes run along the last axis, and there is no score threshold and no count.
Results import_non_maximum_suppression(OpReader& op) {
  const bool is_transposed = op.opset() >= Opset::ios17;
  const auto turned = [&](Value x) { return is_transposed ? transpose(x) : x; };
  const Value boxes = turned(op.input("boxes"));
  const Value scores = turned(op.input("scores"));
  Suppression how{.iou_threshold = op.input("iou_threshold"),
                  .score_threshold = {},
                  .per_class = op.flag("per_class_suppression"),
                  .count = op.integer("max_boxes")};
  const auto results = [&](Value chosen) -> Results {
    return {turned(chosen_rows(boxes, chosen)), turned(chosen_rows(scores, chosen)),
            cast(chosen, DType::i32)};
  };
  if (is_transposed) return results(non_maximum_suppression(boxes, scores, how));

  // If no box reaches the score threshold, the best one is still chosen, and no other.
  const Value threshold = op.input("score_threshold");
  const Value peak = unsqueeze(reduce(Reduction::max, scores, {-2, -1}, KeepDims::no), {-1});
  const Value falls_short = apply(Fn::less, peak, threshold);
  how.score_threshold = select(falls_short, peak, threshold);
  const Value is_extra =
      apply(Fn::logical_and, falls_short, is_above(iota(op.graph(), how.count), 0));
  const Value all = non_maximum_suppression(boxes, scores, how);
  const Value chosen = select(is_extra, scalar_like(all, -1), all);
  Results outputs = results(chosen);
  outputs.push_back(
      reduce(Reduction::sum, cast(is_above(chosen, -1), DType::i32), {-1}, KeepDims::no));
  return outputs;
}

constexpr Rule kIndexRules[] = {
    {"argsort", import_argsort},
    {"cumsum", import_cumsum},
    {"gather", import_gather},
    {"gather_along_axis", import_gather_along_axis},
    {"gather_nd", import_gather_nd},
    {"non_maximum_suppression", import_non_maximum_suppression},
    {"non_zero", import_non_zero},
    {"reduce_argmax", import_reduce_arg<argmax>},
    {"reduce_argmin", import_reduce_arg<argmin>},
    {"scatter", import_scatter},
    {"scatter_along_axis", import_scatter_along_axis},
    {"scatter_nd", import_scatter_nd},
    {"topk", import_topk},
};

}  // namespace

std::span<const Rule> index_rules() { return kIndexRules; }

}  // namespace pippin::importer::coreml
