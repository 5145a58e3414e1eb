// Resizing and warping images.

#include "import/activations.h"
#include "import/layers.h"
#include "import/onnx/op_reader.h"
#include "import/resampling.h"
#include "ops/axes.h"

namespace pippin::importer::onnx {
namespace {

enum ResizeInput : uint8_t { kRegion = 1, kScales, kSizes };

/// An axis, and what it is to become.
struct Target {
  int64_t axis;
  Scale scale;
  Dim count;
};

/// Before opset 13, an empty tensor stands for an input that is left out.
bool is_given(OpReader& op, size_t index) {
  return op.has_input(index) && element_count(op.source(index).value.shape()) != 0;
}

std::vector<Target> scaled_by(const std::vector<double>& scales, Value x, const AxisList& axes) {
  check_length("scales", scales.size(), axes.size());
  std::vector<Target> targets;
  for (size_t i = 0; i < axes.size(); ++i) {
    const Scale scale = Scale::of(static_cast<float>(scales[i]));
    targets.push_back({axes[i], scale, floor_div(x.dim(axes[i]) * scale.samples, scale.pixels)});
  }
  return targets;
}

std::vector<Target> sized_as(OpReader& op, const Shape& sizes, Value x, const AxisList& axes) {
  check_length("sizes", sizes.size(), axes.size());
  std::vector<Target> targets;
  for (size_t i = 0; i < axes.size(); ++i) {
    op.graph().require({0, Requirement::Relation::at_most, sizes[i], "a size is negative"});
    targets.push_back({axes[i], {sizes[i], x.dim(axes[i])}, sizes[i]});
  }
  // To keep the aspect, every axis takes the smallest scale, or the largest.
  const auto sign =
      choose<int64_t>("keep_aspect_ratio_policy", op.string("keep_aspect_ratio_policy", "stretch"),
                      {{"stretch", 0}, {"not_larger", -1}, {"not_smaller", 1}});
  if (sign == 0 || targets.empty()) return targets;
  Scale common = targets[0].scale;
  for (const auto& [axis, scale, count] : targets) {
    const Dim excess = scale.samples * common.pixels - common.samples * scale.pixels;
    if (!excess.is_constant() && !op.translation().is_known(op.input(kSizes))) op.demand(kSizes);
    if (op.fixed(min(max(excess * sign, 0), 1)) == 1) common = scale;
  }
  for (auto& [axis, scale, count] : targets) {
    scale = common;
    count = floor_div(x.dim(axis) * scale.samples * 2 + scale.pixels, scale.pixels * 2);
  }
  return targets;
}

enum class Mapping : uint8_t {
  half_pixel,
  symmetric,
  pytorch,
  corners,
  asymmetric,
  tensorflow,
  crop
};

Spacing spacing_of(Mapping mapping, const Target& target, const Dim& size) {
  const auto& [axis, scale, count] = target;
  Spacing spacing = Spacing::from_edge(axis, scale, count);
  Dim& start = spacing.start;
  switch (mapping) {
    case Mapping::corners: return Spacing::centre_to_centre(axis, size, count);
    case Mapping::asymmetric: return Spacing::from_origin(axis, scale, count);
    case Mapping::tensorflow: return spacing.plus_half();
    case Mapping::symmetric: start = start + size * scale.samples - count * scale.pixels; break;
    case Mapping::pytorch: start = start * min(count - 1, 1); break;
    case Mapping::half_pixel:
    case Mapping::crop: break;
  }
  return spacing;
}

/// Moves the samples such that rounding them down rounds as `nearest_mode` says.
Spacing for_rounding(std::string_view mode, Spacing spacing) {
  const auto [adds_half, is_ceiling] =
      choose<std::pair<bool, bool>>("nearest_mode", mode,
                                    {{"round_prefer_floor", {true, true}},
                                     {"round_prefer_ceil", {true, false}},
                                     {"floor", {false, false}},
                                     {"ceil", {false, true}}});
  if (adds_half) spacing = spacing.plus_half();
  if (is_ceiling) spacing.start = spacing.start + (adds_half ? 0 : spacing.divisor) - 1;
  return spacing;
}

struct Method {
  Interpolation interpolation;
  Mapping mapping;
  std::string_view rounding;
  Filter filter{};
};

Interpolation read_interpolation(OpReader& op, std::string_view fallback) {
  using enum Interpolation;
  return choose<Interpolation>("mode", op.string("mode", fallback),
                               {{"nearest", nearest},
                                {"linear", linear},
                                {"cubic", cubic},
                                {"bilinear", linear},
                                {"bicubic", cubic}});
}

Value resized(Value x, const std::vector<Target>& targets, const Method& method) {
  const bool is_nearest = method.interpolation == Interpolation::nearest;
  check(is_nearest || is_float(x.dtype()), "only the mode nearest is supported for {}", x.dtype());
  std::vector<Spacing> spacings;
  for (const Target& target : targets) {
    if (target.scale.samples == target.scale.pixels) continue;
    const Spacing spacing = spacing_of(method.mapping, target, x.dim(target.axis));
    spacings.push_back(is_nearest ? for_rounding(method.rounding, spacing) : spacing);
  }
  return resize(x, spacings, method.interpolation, method.filter);
}

Value rounded(std::string_view mode, Value at) {
  const auto [fn, shift] = choose<std::pair<Fn, double>>("nearest_mode", mode,
                                                         {{"round_prefer_floor", {Fn::ceil, -0.5}},
                                                          {"round_prefer_ceil", {Fn::floor, 0.5}},
                                                          {"floor", {Fn::floor, 0}},
                                                          {"ceil", {Fn::ceil, 0}}});
  return apply(fn, at + shift);
}

/// The region has a start for each axis, and then an end, as shares of the image.
Value cropped(OpReader& op, Value x, const std::vector<Target>& targets, const Method& method) {
  const Filter& filter = method.filter;
  check(is_float(x.dtype()) && !filter.antialias && !filter.stays_inside &&
            filter.cubic_slope == Filter{}.cubic_slope,
        "tf_crop_and_resize is supported only for floats, and with the default filter");
  const auto number = [&](const Dim& size) { return cast(dim_value(op.graph(), size), x.dtype()); };
  const Value region = reshape(cast(op.input(kRegion), x.dtype()), {2, std::ssize(targets)});
  Value is_inside = scalar(op.graph(), DType::boolean, 1);
  for (int64_t i = 0; i < std::ssize(targets); ++i) {
    const auto& [axis, scale, count] = targets[i];
    const Value last = number(x.dim(axis) - 1);
    const std::vector<Value> ends = split(reshape(narrow(region, 1, i, 1), {2}), 0, {1, 1});
    // A single sample lies in the middle.
    const Value steps = cast(iota(op.graph(), count), x.dtype()) + number(2 - min(count, 2)) * 0.5;
    Value at =
        minimum(steps * (ends[1] - ends[0]) * last / number(max(count - 1, 1)) + ends[0] * last,
                maximum(ends[0], ends[1]) * last);
    Shape along(x.rank() - x.axis(axis), 1);
    along[0] = count;
    const Value is_within = apply(Fn::logical_and, apply(Fn::less_equal, number(0), at),
                                  apply(Fn::less_equal, at, last));
    is_inside = apply(Fn::logical_and, is_inside, reshape(is_within, along));
    if (method.interpolation == Interpolation::nearest) at = rounded(method.rounding, at);

    Shape shape = move_axis(x, axis, 0).shape();
    const Dim others = element_count(Shape(shape.begin() + 1, shape.end()));
    const Value lines = reshape(move_axis(x, axis, -1), {1, others, shape[0]});
    shape[0] = count;
    x = move_axis(
        reshape(sample(lines, dim_value(op.graph(), 0), {at}, {method.interpolation}), shape), 0,
        axis);
  }
  return select(is_inside, x, scalar_like(x, op.real("extrapolation_value", 0)));
}

/// Also `Resize` in opset 10.
Value import_upsample(OpReader& op) {
  const Value x = op.input(0);
  const Interpolation interpolation = read_interpolation(op, "nearest");
  const std::vector<double> scales = op.fixed_reals("scales", 1);
  const std::vector<Target> targets = scaled_by(scales, x, axes_from(0, x));
  if (interpolation != Interpolation::nearest) {
    return resized(x, targets, {interpolation, Mapping::asymmetric, {}});
  }
  // The definition leaves the rounding open. This is ONNX Runtime's.
  std::vector<Spacing> spacings;
  for (const auto& [axis, scale, count] : targets) {
    spacings.push_back(for_rounding(scales[axis] < 1 ? "ceil" : "floor",
                                    Spacing::from_origin(axis, scale, count)));
  }
  return resize(x, spacings, interpolation);
}

Value import_resize(OpReader& op) {
  if (op.opset() < 11) return import_upsample(op);
  const Value x = op.input(0);
  const Method method{
      read_interpolation(op, "nearest"),
      choose<Mapping>("coordinate_transformation_mode",
                      op.string("coordinate_transformation_mode", "half_pixel"),
                      {{"half_pixel", Mapping::half_pixel},
                       {"half_pixel_symmetric", Mapping::symmetric},
                       {"pytorch_half_pixel", Mapping::pytorch},
                       {"align_corners", Mapping::corners},
                       {"asymmetric", Mapping::asymmetric},
                       {"tf_half_pixel_for_nn", Mapping::tensorflow},
                       {"tf_crop_and_resize", Mapping::crop}}),
      op.string("nearest_mode", "round_prefer_floor"),
      {op.real("cubic_coeff_a", -0.75F), op.flag("antialias"), op.flag("exclude_outside")}};
  check(!method.filter.antialias || method.mapping != Mapping::corners,
        "antialias is not supported with align_corners");
  op.ignore({"extrapolation_value"});  // It and the input roi concern only tf_crop_and_resize.

  const AxisList axes = op.integers("axes", axes_from(0, x));
  sorted_axes(x, axes);
  const bool has_sizes = is_given(op, kSizes);
  check(has_sizes != is_given(op, kScales), "expected either scales or sizes");
  op.ignore({"keep_aspect_ratio_policy"});  // It concerns only sizes.
  const auto targets = has_sizes ? sized_as(op, op.dims("sizes", kSizes), x, axes)
                                 : scaled_by(op.fixed_reals("scales", kScales), x, axes);
  return method.mapping == Mapping::crop ? cropped(op, x, targets, method)
                                         : resized(x, targets, method);
}

AlignCorners read_alignment(OpReader& op) { return AlignCorners{op.flag("align_corners")}; }

Value import_grid_sample(OpReader& op) {
  const Value x = op.input(0);
  check(is_float(x.dtype()), "only floats are supported, but found {}", x.type());
  const auto surround = choose<Surround>(
      "padding_mode", op.string("padding_mode", "zeros"),
      {{"zeros", Surround::fill}, {"border", Surround::edge}, {"reflection", Surround::reflect}});
  return grid_sample(x, op.input(1), {read_interpolation(op, "linear"), surround},
                     read_alignment(op));
}

Value import_affine_grid(OpReader& op) {
  return affine_grid(op.input(0), op.translation().sizes(op.input(1)), read_alignment(op));
}

constexpr Rule kImageRules[] = {
    {"AffineGrid", import_affine_grid},
    {"GridSample", import_grid_sample},
    {"Resize", import_resize},
    {"Upsample", import_upsample},
};

}  // namespace

std::span<const Rule> image_rules() { return kImageRules; }

}  // namespace pippin::importer::onnx
