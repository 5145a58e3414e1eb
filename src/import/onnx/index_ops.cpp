// Ops that take indices, or find them.

#include "import/activations.h"
#include "import/arranging.h"
#include "import/onnx/op_reader.h"
#include "ops/axes.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/ordering.h"

namespace pippin::importer::onnx {
namespace {

// The gathers widen only the elements that they pick, not the whole table.

Value import_gather_elements(OpReader& op) {
  const Value x = op.source(0).value;
  return gather_at(x, along_axis(x, op.input(1), op.integer("axis", 0)));
}

/// Their length decides the rank.
Value read_tuples(OpReader& op) {
  const Value tuples = op.input(1);
  const int64_t length = op.fixed(tuples.dim(-1));
  Shape shape = tuples.shape();
  shape.back() = length;
  return reshape(tuples, shape);
}

Value import_gather_nd(OpReader& op) {
  return gather_at(op.source(0).value, as_tuples(read_tuples(op), op.integer("batch_dims", 0)));
}

/// The mean is of the element that is there and of its updates. One of integers rounds down.
Value scatter_mean(Value x, const Indices& indices, Value updates) {
  const DType dtype = is_float(x.dtype()) || x.dtype() == DType::u64 ? x.dtype() : DType::i64;
  const auto ones = [&](Value like) {
    return broadcast_to(scalar(x.graph(), dtype, 1), like.shape());
  };
  const Value sums = scatter_at(cast(x, dtype), indices, cast(updates, dtype), Update::add);
  const Value counts = scatter_at(ones(x), indices, ones(updates), Update::add);
  return cast(apply(is_float(dtype) ? Fn::div : Fn::floor_div, sums, counts), x.dtype());
}

Value scatter_by(OpReader& op, Value x, const Indices& indices) {
  using enum Update;
  const auto update = choose<std::optional<Update>>("reduction", op.string("reduction", "none"),
                                                    {{"none", replace},
                                                     {"add", add},
                                                     {"mul", mul},
                                                     {"min", min},
                                                     {"max", max},
                                                     {"mean", std::nullopt}});
  return update ? scatter_at(x, indices, op.input(2), *update)
                : scatter_mean(x, indices, op.input(2));
}

Value import_scatter_elements(OpReader& op) {
  const Value x = op.input(0);
  return scatter_by(op, x, along_axis(x, op.input(1), op.integer("axis", 0)));
}

/// An empty tuple stands for the whole tensor.
Value import_scatter_nd(OpReader& op) {
  const Value tuples = read_tuples(op);
  if (tuples.dim(-1) != 0) return scatter_by(op, op.input(0), as_tuples(tuples));
  const Value zeros = pad(tuples, -1, 0, 1, scalar_like(tuples, 0));
  return squeeze(scatter_by(op, unsqueeze(op.input(0), {0}), as_tuples(zeros)), {0});
}

template <Value (*find)(Value, int64_t, KeepDims)>
Value find_extreme(OpReader& op) {
  const Value x = op.input(0);
  const int64_t axis = op.integer("axis", 0);
  const KeepDims keep = op.flag("keepdims", true) ? KeepDims::yes : KeepDims::no;
  if (!op.flag("select_last_index")) return find(x, axis, keep);
  return dim_value(op.graph(), x.dim(axis) - 1) - find(slice(x, axis, {}, {}, -1), axis, keep);
}

Dim only_size(OpReader& op, std::string_view name, Value value) {
  const std::vector<Dim> sizes = within(name, [&] { return op.translation().sizes(value); });
  check_length(name, sizes.size(), 1);
  return sizes[0];
}

Results import_top_k(OpReader& op) {
  op.ignore({"sorted"});  // Without it, any order will do.
  const Value x = op.input(0);
  const int64_t axis = op.integer("axis", -1);
  const Dim k = op.has("k") ? op.integer("k", 0) : only_size(op, "K", op.input(1));
  const Order order = op.flag("largest", true) ? Order::descending : Order::ascending;
  const Value positions = argsort(x, axis, order, k);
  return {gather_at(x, along_axis(x, positions, axis)), positions};
}

Value import_cum_sum(OpReader& op) {
  const auto axis = op.fixed_list("axis", 1);
  check_length("axis", axis.size(), 1);
  return cumsum(op.input(0), axis[0],
                {.exclusive = op.flag("exclusive"), .reverse = op.flag("reverse")});
}

Value true_places(OpReader& op, Value x) {
  const Value mask = cast(x, DType::boolean);
  return argwhere(mask, op.translation().sizes(count_true(mask)).front());
}

Value import_compress(OpReader& op) {
  const Value x = op.source(0).value;
  const Value condition = op.input(1);
  check(condition.rank() == 1, "expected the condition to be a list, but found {}",
        condition.type());
  const Value kept = squeeze(true_places(op, condition), {1});
  if (op.has("axis")) return gather(x, kept, op.integer("axis", 0));
  return gather(reshape(x, {element_count(x.shape())}), kept, 0);
}

/// An index out of range gives no "on" value.
Results import_one_hot(OpReader& op) {
  const Value indices = unsqueeze(cast(op.input(0), DType::i64), {-1});
  const Dim depth = only_size(op, "depth", cast(op.input(1), DType::i64));
  const std::vector<Value> values = split(op.input(2), 0, {1, 1});
  const Value wanted =
      select(is_below(indices, 0), indices + dim_value(op.graph(), depth), indices);
  const Value is_on = apply(Fn::equal, wanted, iota(op.graph(), depth));
  const Value y = select(is_on, reshape(values[1], {}), reshape(values[0], {}));
  return {{move_axis(y, -1, op.integer("axis", -1)), op.source(2).declared}};
}

Results import_eye_like(OpReader& op) {
  const auto [x, declared] = op.source(0);
  check(x.rank() == 2, "expected a matrix, but found {}", x.type());
  const DType dtype = op.has("dtype") ? element_type(op.integer("dtype", 0)).dtype() : declared;
  const Value diagonal = iota(op.graph(), x.dim(1)) - unsqueeze(iota(op.graph(), x.dim(0)), {1});
  const Value k = dim_value(op.graph(), op.integer("k", 0));
  return {{cast(apply(Fn::equal, diagonal, k), dtype), dtype}};
}

Value import_reverse_sequence(OpReader& op) {
  return reverse_sequences(op.input(0), op.input(1), op.integer("batch_axis", 1),
                           op.integer("time_axis", 0));
}

constexpr Rule kIndexRules[] = {
    {"ArgMax", find_extreme<argmax>},
    {"ArgMin", find_extreme<argmin>},
    {"Compress", import_compress},
    {"CumSum", import_cum_sum},
    {"EyeLike", import_eye_like},
    {"GatherElements", import_gather_elements},
    {"GatherND", import_gather_nd},
    {"NonZero", [](OpReader& op) { return transpose(true_places(op, op.input(0))); }},
    {"OneHot", import_one_hot},
    {"ReverseSequence", import_reverse_sequence},
    {"Scatter", import_scatter_elements},
    {"ScatterElements", import_scatter_elements},
    {"ScatterND", import_scatter_nd},
    {"TopK", import_top_k},
};

}  // namespace

std::span<const Rule> index_rules() { return kIndexRules; }

}  // namespace pippin::importer::onnx
