// Ops that make tensors, or move their elements.

#include <algorithm>
#include <numeric>

#include "import/arranging.h"
#include "import/layers.h"
#include "import/onnx/op_reader.h"
#include "ir/typing.h"
#include "ops/ops.h"

namespace pippin::importer::onnx {
namespace {

template <class T>
Value list_constant(OpReader& op, DType dtype, const std::vector<T>& values) {
  return op.graph().constant(tensor_of(dtype, {std::ssize(values)}, values));
}

Results import_constant(OpReader& op) {
  if (op.has("value")) return {op.tensor("value")};
  if (op.has("value_float")) return {scalar(op.graph(), DType::f32, op.real("value_float", 0))};
  if (op.has("value_int")) return {dim_value(op.graph(), op.integer("value_int", 0))};
  if (op.has("value_ints")) return {list_constant(op, DType::i64, op.integers("value_ints", {}))};
  if (op.has("sparse_value")) {
    const SparseTensorProto sparse = op.attribute("sparse_value").sparse_tensor();
    return {{constant_of(op.graph(), sparse, op.file()), DataType(sparse.values.type)}};
  }
  check(op.has("value_floats"), "expected numbers, not strings");
  return {list_constant(op, DType::f32, op.attribute("value_floats").reals())};
}

Results import_constant_of_shape(OpReader& op) {
  const Result fill = op.has("value") ? op.tensor("value") : scalar(op.graph(), DType::f32, 0);
  return {{broadcast_to(reshape(fill.value, {}), op.dims("shape", 0)),
           fill.declared.value_or(DType::f32)}};
}

Value import_range(OpReader& op) {
  op.ignore({"stash_type"});  // f16 and bf16 are always computed in f32.
  return arange(op.translation(), op.input(0), op.input(1), op.input(2));
}

Value import_shape(OpReader& op) {
  const Shape& shape = op.source(0).value.shape();
  const int64_t rank = std::ssize(shape);
  const auto bound = [&](std::string_view name, int64_t fallback) {
    const int64_t axis = op.integer(name, fallback);
    return shape.begin() + std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const auto start = bound("start", 0);
  return dims_value(op.graph(), {start, std::max(start, bound("end", rank))});
}

Value import_size(OpReader& op) {
  return dim_value(op.graph(), element_count(op.source(0).value.shape()));
}

Value import_reshape(OpReader& op) {
  const Value x = op.input(0);
  const bool copies = !op.flag("allowzero");
  return reshape_by(op.translation(), x, op.input(1), [&](int64_t axis, int64_t) {
    return copies && axis < x.rank() ? x.dim(axis) : 0;
  });
}

Value import_squeeze(OpReader& op) {
  const Value x = op.input(0);
  if (op.has_list("axes", 1)) return squeeze(x, op.fixed_list("axes", 1));
  AxisList axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim& size = x.dim(axis);
    const Dim stays = min(max(size - 1, 1 - size), 1);
    if (const auto known = op.scope().value_of(stays)) {
      if (*known == 0) axes.push_back(axis);
      continue;
    }
    op.scope().demand(stays);
    // It follows from elements, and so comes too late to decide the result's rank.
    op.graph().require({1, Requirement::Relation::at_most, stays,
                        text("without axes, the size {} must not be 1", size)});
  }
  return squeeze(x, axes);
}

Value import_transpose(OpReader& op) {
  const Value x = op.input(0);
  const AxisList axes = axes_from(0, x);
  return transpose(x, op.integers("perm", {axes.rbegin(), axes.rend()}));
}

/// Unlike `broadcast_to`, a 1 in the given shape keeps the input's size.
Value import_expand(OpReader& op) {
  const Value x = op.input(0);
  const Value target = broadcast_to(scalar_like(x, 0), op.dims("shape", 1));
  const std::array operands{x, target};
  return broadcast_to(x, Typing(op.graph(), operands).broadcast(x.shape(), target.shape()));
}

/// One that a run gives may be the lowest i64, which a formula could not negate.
std::vector<Dim> read_bounds(OpReader& op, std::string_view name, size_t index) {
  constexpr int64_t kFar = int64_t{1} << 48;
  std::vector<Dim> bounds = op.dims(name, index);
  for (Dim& bound : bounds) {
    if (bound.as_symbol()) bound = max(bound, -kFar);
  }
  return bounds;
}

Value import_slice(OpReader& op) {
  Value x = op.input(0);
  const std::vector<Dim> starts = read_bounds(op, "starts", 1);
  const std::vector<Dim> ends = read_bounds(op, "ends", 2);
  AxisList axes(starts.size());
  std::iota(axes.begin(), axes.end(), 0);
  if (op.has_list("axes", 3)) axes = op.fixed_list("axes", 3);
  const auto steps = op.has_input(4) ? op.fixed_list("steps", 4) : AxisList(starts.size(), 1);
  check_length("ends", ends.size(), starts.size());
  check_length("axes", sorted_axes(x, axes).size(), starts.size());
  check_length("steps", steps.size(), starts.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    // Going backwards from before the first element takes that element, where Python takes none.
    const bool may_undershoot = steps[i] < 0 && starts[i].lower_bound() < -1;
    const Dim start = may_undershoot ? max(starts[i], -x.dim(axes[i])) : starts[i];
    x = slice(x, axes[i], start, ends[i], steps[i]);
  }
  return x;
}

Results import_split(OpReader& op) {
  const Value x = op.input(0);
  const int64_t axis = op.integer("axis", 0);
  const auto count = static_cast<int64_t>(op.output_count());
  check(count > 0 && op.integer("num_outputs", count) == count,
        "num_outputs does not match the {} outputs", count);
  std::vector<Dim> sizes;
  if (op.has_list("split", 1)) {
    sizes = op.dims("split", 1);
    check_length("split", sizes.size(), count);
  } else {
    sizes.assign(count, ceil_div(x.dim(axis), count));
    if (op.has("num_outputs")) sizes.back() = x.dim(axis) - sizes.back() * (count - 1);
  }
  const std::vector<Value> parts = split(x, axis, sizes);
  return {parts.begin(), parts.end()};
}

/// Only the elements that are picked are widened, not the whole table.
Value import_gather(OpReader& op) {
  return gather(op.source(0).value, op.input(1), op.integer("axis", 0));
}

Value import_pad(OpReader& op) {
  Value x = op.input(0);
  const auto border = choose<Border>("mode", op.string("mode", "constant"),
                                     {{"constant", Border::constant},
                                      {"edge", Border::edge},
                                      {"reflect", Border::reflect},
                                      {"wrap", Border::wrap}});
  const Value fill = op.has_input(2) ? op.input(2) : scalar_like(x, op.real("value", 0));
  const AxisList axes = op.has_input(3) ? op.fixed_list("axes", 3) : axes_from(0, x);
  const std::vector<Dim> pads = op.dims("pads", 1);
  check_length("pads", pads.size(), 2 * sorted_axes(x, axes).size());
  for (size_t i = 0; i < axes.size(); ++i) {
    x = extend(x, axes[i], pads[i], pads[axes.size() + i], border, fill);
  }
  return x;
}

/// An odd element is cropped or added at the end.
Value import_center_crop_pad(OpReader& op) {
  Value x = op.input(0);
  const AxisList axes = op.integers("axes", axes_from(0, x));
  const Shape sizes = op.translation().sizes(op.input(1));
  check_length("shape", sizes.size(), sorted_axes(x, axes).size());
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim kept = min(sizes[i], x.dim(axes[i]));
    const Dim before = floor_div(sizes[i] - kept, 2);
    x = narrow(x, axes[i], floor_div(x.dim(axes[i]) - kept, 2), kept);
    x = pad(x, axes[i], before, sizes[i] - kept - before, scalar_like(x, 0));
  }
  return x;
}

Value import_trilu(OpReader& op) {
  const Value x = op.input(0);
  const Value rows = unsqueeze(iota(op.graph(), x.dim(-2)), {1});
  const Value diagonal = iota(op.graph(), x.dim(-1)) - rows;
  const Value k = op.has_input(1) ? reshape(op.input(1), {}) : dim_value(op.graph(), 0);
  const Value is_kept = op.flag("upper", true) ? apply(Fn::less_equal, k, diagonal)
                                               : apply(Fn::less_equal, diagonal, k);
  return select(is_kept, x, scalar_like(x, 0));
}

template <Value (*function)(Value, int64_t, BlockOrder)>
Value move_blocks(OpReader& op) {
  const auto order =
      choose<BlockOrder>("mode", op.string("mode", "DCR"),
                         {{"DCR", BlockOrder::depth_last}, {"CRD", BlockOrder::depth_first}});
  return function(op.input(0), op.attribute("blocksize").integer(), order);
}

constexpr Rule kTensorRules[] = {
    {"CenterCropPad", import_center_crop_pad},
    {"Concat", [](OpReader& op) { return concat(op.inputs(), op.attribute("axis").integer()); }},
    {"Constant", import_constant},
    {"ConstantOfShape", import_constant_of_shape},
    {"DepthToSpace", move_blocks<depth_to_space>},
    {"Expand", import_expand},
    {"Flatten", [](OpReader& op) { return flatten(op.input(0), op.integer("axis", 1)); }},
    {"Gather", import_gather},
    {"Pad", import_pad},
    {"Range", import_range},
    {"Reshape", import_reshape},
    {"Shape", import_shape},
    {"Size", import_size},
    {"Slice", import_slice},
    {"SpaceToDepth", move_blocks<space_to_depth>},
    {"Split", import_split},
    {"Squeeze", import_squeeze},
    {"Tile", [](OpReader& op) { return tile(op.input(0), op.dims("repeats", 1)); }},
    {"Transpose", import_transpose},
    {"Trilu", import_trilu},
    {"Unsqueeze", [](OpReader& op) { return unsqueeze(op.input(0), op.fixed_list("axes", 1)); }},
};

}  // namespace

std::span<const Rule> tensor_rules() { return kTensorRules; }

}  // namespace pippin::importer::onnx
