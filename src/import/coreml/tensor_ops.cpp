// Ops that make tensors, or move their elements.

#include "import/arranging.h"
#include "import/coreml/op_reader.h"
#include "import/layers.h"
#include "ops/ops.h"
#include "ops/overwrite.h"

namespace pippin::importer::coreml {
namespace {

Value fill_value(OpReader& op) {
  return op.has("value") ? op.input("value") : scalar(op.graph(), DType::f32, 0);
}

Value import_fill_like(OpReader& op) {
  return broadcast_to(fill_value(op), op.stored("ref_tensor").shape());
}

Value import_range_1d(OpReader& op) {
  return arange(op.translation(), op.input("start"), op.input("end"), op.input("step"));
}

Value import_shape(OpReader& op) {
  return dims_value(op.graph(), op.stored("x").shape(), DType::i32);
}

/// A zero copies the input's size, with the two shapes aligned at their ends, or is 1 where the
/// input has no such axis. Before iOS 17 the ranks had to be equal, so the rule holds there too.
Value import_reshape(OpReader& op) {
  const Value x = op.input("x");
  return reshape_by(op.translation(), x, op.stored("shape"), [&](int64_t axis, int64_t rank) {
    return rank - axis <= x.rank() ? x.dim(axis - rank) : 1;
  });
}

/// As in PyTorch, an axis whose size isn't 1 stays. Where only a run can tell, the declared rank
/// decides.
Value import_squeeze(OpReader& op) {
  const Value x = op.input("x");
  AxisList axes = op.integers("axes", unit_axes(x));
  const auto& outputs = op.operation().outputs;
  const auto declared = outputs.empty() ? std::nullopt : outputs[0].type.shape;
  if (!declared || declared->size() + axes.size() != x.shape().size()) {
    std::erase_if(axes, [&](int64_t axis) { return x.dim(axis) != 1; });
  }
  return squeeze(x, axes);
}

Value import_reverse(OpReader& op) {
  Value x = op.input("x");
  for (const int axis : sorted_axes(x, op.integers("axes", axes_from(0, x)))) {
    x = slice(x, axis, {}, {}, -1);
  }
  return x;
}

std::vector<Dim> bounds(OpReader& op, std::string_view name, Value x) {
  std::vector<Dim> values = op.dims(name);
  check_length(name, values.size(), x.rank());
  return values;
}

/// An index that counts from the end if it is negative, counted from the start.
Dim from_start(const Dim& index, const Dim& length) {
  const Dim is_negative = min(max(-index, 0), 1);
  return index + is_negative * length;
}

/// Slices of `x`, and the axes that are then to be squeezed.
std::pair<Value, AxisList> slice_by_index(OpReader& op, Value x) {
  const auto per_axis = [&](std::string_view name, int64_t fallback) {
    std::vector<int64_t> values = op.integers(name, std::vector<int64_t>(x.rank(), fallback));
    check_length(name, values.size(), x.rank());
    return values;
  };
  const auto begin = bounds(op, "begin", x);
  const auto end = bounds(op, "end", x);
  const auto stride = per_axis("stride", 1);
  const auto begin_mask = per_axis("begin_mask", 0);
  const auto end_mask = per_axis("end_mask", 0);
  const auto squeeze_mask = per_axis("squeeze_mask", 0);

  AxisList squeezed;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const auto first = begin_mask[axis] != 0 ? std::nullopt : std::optional(begin[axis]);
    const auto stop = end_mask[axis] != 0 ? std::nullopt : std::optional(end[axis]);
    if (squeeze_mask[axis] == 0) {
      x = slice(x, axis, first, stop, stride[axis]);
    } else {
      x = narrow(x, axis, from_start(first.value_or(0), x.dim(axis)), 1);
      squeezed.push_back(axis);
    }
  }
  return {x, squeezed};
}

Value import_slice_by_index(OpReader& op) {
  const auto [view, squeezed] = slice_by_index(op, op.input("x"));
  return squeeze(view, squeezed);
}

Value import_slice_update(OpReader& op) {
  const Value x = op.input("x");
  const auto [view, squeezed] = slice_by_index(op, x);
  return overwrite(x, view, unsqueeze(op.input("update"), squeezed));
}

Value import_slice_by_size(OpReader& op) {
  Value x = op.input("x");
  const auto begin = bounds(op, "begin", x);
  const auto size = bounds(op, "size", x);
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim start = from_start(begin[axis], x.dim(axis));
    const Dim is_open = min(max(-size[axis], 0), 1);  // -1 takes the rest.
    x.graph().require({-1, Requirement::Relation::at_most, size[axis], "a size is below -1"});
    const Dim rest = x.dim(axis) - start;
    x = narrow(x, axis, start, size[axis] == -1 ? rest : max(size[axis], is_open * rest));
  }
  return x;
}

Results import_split(OpReader& op) {
  const Value x = op.input("x");
  const int64_t axis = op.integer("axis");
  if (op.has("split_sizes")) return split(x, axis, op.sizes("split_sizes"));
  const int64_t count = op.integer("num_splits");
  check(std::cmp_equal(count, op.output_count()), "num_splits is {}, but there are {} outputs",
        count, op.output_count());
  return split(x, axis, std::vector<Dim>(count, floor_div(x.dim(axis), count)));
}

Value stack(std::vector<Value> parts, int64_t axis) {
  for (Value& part : parts) part = unsqueeze(part, {axis});
  return concat(parts, axis);
}

Value import_concat(OpReader& op) {
  const std::vector<Value> parts = op.inputs("values");
  if (parts.front().rank() == 0) return stack(parts, 0);
  const int axis = parts.front().axis(op.integer("axis"));
  if (!op.flag("interleave")) return concat(parts, axis);
  Shape shape = parts.front().shape();
  shape[axis] = shape[axis] * std::ssize(parts);
  return reshape(stack(parts, axis + 1), shape);
}

/// The amounts are pairs, for the last axes.
Value import_pad(OpReader& op) {
  Value x = op.input("x");
  const auto border = choose<Border>(
      "mode", op.string("mode", "constant"),
      {{"constant", Border::constant}, {"reflect", Border::reflect}, {"replicate", Border::edge}});
  const Value fill = scalar_like(x, op.number("constant_val", 0));
  const std::vector<Dim> pad = op.dims("pad");
  check(pad.size() % 2 == 0, "expected pad to hold pairs, but found {}", pad);
  const int64_t count = std::ssize(pad) / 2;
  for (int64_t i = 0; i < count; ++i) {
    x = extend(x, i - count, pad[2 * i], pad[2 * i + 1], border, fill);
  }
  return x;
}

Value import_depth_to_space(OpReader& op) {
  return depth_to_space(op.input("x"), op.integer("block_size"), BlockOrder::depth_last);
}

Value import_space_to_depth(OpReader& op) {
  return space_to_depth(op.input("x"), op.integer("block_size"), BlockOrder::depth_last);
}

Value import_pixel_shuffle(OpReader& op) {
  return depth_to_space(op.input("x"), op.integer("upscale_factor"), BlockOrder::depth_first);
}

Value import_pixel_unshuffle(OpReader& op) {
  return space_to_depth(op.input("x"), op.integer("downscale_factor"), BlockOrder::depth_first);
}

constexpr Rule kTensorRules[] = {
    {"_const_symbolic", [](OpReader& op) { return op.attribute("val"); }},
    {"concat", import_concat},
    {"const", [](OpReader& op) { return op.attribute("val"); }},
    {"depth_to_space", import_depth_to_space},
    {"expand_dims", [](OpReader& op) { return unsqueeze(op.input("x"), op.integers("axes")); }},
    {"fill", [](OpReader& op) { return broadcast_to(fill_value(op), op.sizes("shape")); }},
    {"fill_like", import_fill_like},
    {"flatten2d", [](OpReader& op) { return flatten(op.input("x"), op.integer("axis", 1)); }},
    {"identity", [](OpReader& op) { return op.stored("x"); }},
    {"pad", import_pad},
    {"pixel_shuffle", import_pixel_shuffle},
    {"pixel_unshuffle", import_pixel_unshuffle},
    {"range_1d", import_range_1d},
    {"reshape", import_reshape},
    {"reverse", import_reverse},
    {"shape", import_shape},
    {"slice_by_index", import_slice_by_index},
    {"slice_by_size", import_slice_by_size},
    {"slice_update", import_slice_update},
    {"space_to_depth", import_space_to_depth},
    {"split", import_split},
    {"squeeze", import_squeeze},
    {"stack", [](OpReader& op) { return stack(op.inputs("values"), op.integer("axis")); }},
    {"tile", [](OpReader& op) { return tile(op.input("x"), op.sizes("reps")); }},
    {"transpose", [](OpReader& op) { return transpose(op.input("x"), op.integers("perm")); }},
};

}  // namespace

std::span<const Rule> tensor_rules() { return kTensorRules; }

}  // namespace pippin::importer::coreml
