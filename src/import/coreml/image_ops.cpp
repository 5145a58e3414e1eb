// Cropping, resizing and warping images.

#include <cmath>
#include <numeric>

#include "base/words.h"
#include "import/activations.h"
#include "import/coreml/op_reader.h"
#include "import/resampling.h"
#include "ops/axes.h"

namespace pippin::importer::coreml {
namespace {

constexpr int64_t kHeight = -2;
constexpr int64_t kWidth = -1;

void require_shape(std::string_view name, Value x, int rank, int64_t axis, int64_t size) {
  check(x.rank() == rank, "expected {} to have {} axes, but found {}", name, rank, x.type());
  x.graph().require(
      {x.dim(axis), Requirement::Relation::equal, size,
       text("expected axis {} of {} to have size {}, but found {}", axis, name, size, x.type())});
}

Value read_images(OpReader& op) {
  const Value x = op.input("x");
  check(x.rank() == 4, "expected [batch, channels, height, width], but found {}", x.type());
  return x;
}

int64_t read_size(OpReader& op, std::string_view name) {
  const int64_t size = op.integer(name, 1);
  check(size > 0, "expected {} to be positive, but found {}", name, size);
  return size;
}

Value size_of_axis(Value x, int64_t axis) {
  return cast(dim_value(x.graph(), x.dim(axis)), x.dtype());
}

/// Entry `index` of the last axis, which stays with size 1.
Value column(Value x, int64_t index) { return narrow(x, -1, index, 1); }

/// 0, 1, ..., as floats along the height or the width of a picture.
Value pixel_numbers(Value like, int64_t axis, int64_t count) {
  const Value numbers = cast(iota(like.graph(), count), like.dtype());
  return axis == kHeight ? unsqueeze(numbers, {1}) : numbers;
}

Value import_crop(OpReader& op) {
  Value x = op.input("x");
  for (const auto& [axis, name] : {std::pair{kHeight, "crop_height"}, {kWidth, "crop_width"}}) {
    const std::vector<Dim> amounts = op.dims(name);
    check_length(name, amounts.size(), 2);
    x = narrow(x, axis, amounts[0], x.dim(axis) - amounts[0] - amounts[1]);
  }
  return x;
}

// Resizing.

enum class SamplingMode : uint8_t { strict_align, align, origin, offset, unalign };

SamplingMode read_sampling_mode(OpReader& op) {
  using enum SamplingMode;
  return choose<SamplingMode>("sampling_mode", op.string("sampling_mode", "DEFAULT"),
                              {{"STRICT_ALIGN_CORNERS", strict_align},
                               {"ALIGN_CORNERS", align},
                               {"DEFAULT", origin},
                               {"OFFSET_CORNERS", offset},
                               {"UNALIGN_CORNERS", unalign}});
}

Spacing spacing_of(SamplingMode mode, Value x, int64_t axis, const Dim& count) {
  const Dim& size = x.dim(axis);
  switch (mode) {
    case SamplingMode::strict_align: return Spacing::centre_to_centre(axis, size, count);
    case SamplingMode::origin: return Spacing::from_origin(axis, size, count);
    case SamplingMode::unalign: return Spacing::edge_to_edge(axis, size, count);
    case SamplingMode::offset:
      return {axis, count, max(size - 1, 1), max(size - 1, 1) * 2, count * 2};
    case SamplingMode::align: break;
  }
  const Dim is_single = max(2 - count, 0);  // Then the sample is in the middle.
  return {axis, count, (size - 1) * is_single, (size - 1) * 2, max(count - 1, 1) * 2};
}

/// ⌊size · scale⌋, where the product is rounded to f32 first, so that 10 · 0.7 is 7.
Dim scaled_size(const Dim& size, double scale) {
  check(scale >= 0x1p-24 && scale <= 0x1p24, "the scale factor {} is out of range", scale);
  constexpr int64_t kDenominator = 1024;
  if (const double numerator = scale * kDenominator; numerator == std::floor(numerator)) {
    const int64_t common = std::gcd(static_cast<int64_t>(numerator), kDenominator);
    return floor_div(size * (static_cast<int64_t>(numerator) / common), kDenominator / common);
  }
  if (size.is_constant()) {
    return convert<int64_t>(static_cast<float>(size.value()) * static_cast<float>(scale));
  }
  // A formula can't round, so it takes the largest number that the f32 scale may stand for.
  const int bits = std::numeric_limits<float>::digits - std::ilogb(scale);
  return floor_div(size * (static_cast<int64_t>(std::ldexp(scale, bits)) + 1), int64_t{1} << bits);
}

double read_scale(OpReader& op, int64_t axis) {
  return op.number(axis == kHeight ? "scale_factor_height" : "scale_factor_width", 1);
}

Dim read_target_size(OpReader& op, int64_t axis) {
  return read_size(op, axis == kHeight ? "target_size_height" : "target_size_width");
}

Value import_upsample_nearest_neighbor(OpReader& op) {
  const Value x = op.input("x");
  const auto along = [&](int64_t axis) {
    const double scale = read_scale(op, axis);
    const Dim count = scaled_size(x.dim(axis), scale);
    // Stated apart from the size, a whole factor is still seen to be one when that is a formula.
    return scale == std::floor(scale) ? Spacing{axis, count, 0, 1, static_cast<int64_t>(scale)}
                                      : Spacing::from_origin(axis, x.dim(axis), count);
  };
  return resize(x, {along(kHeight), along(kWidth)}, Interpolation::nearest);
}

Value import_upsample_bilinear(OpReader& op) {
  using enum SamplingMode;
  const Value x = op.input("x");
  const bool aligns = op.integer("align_corners", 1) != 0;
  const bool has_half_pixels = op.integer("half_pixel_centers", aligns ? 0 : 1) != 0;
  check(!aligns || !has_half_pixels, "align_corners and half_pixel_centers cannot both be true");
  const SamplingMode mode = aligns ? strict_align : has_half_pixels ? unalign : origin;
  const auto along = [&](int64_t axis) {
    return spacing_of(mode, x, axis, scaled_size(x.dim(axis), read_scale(op, axis)));
  };
  return resize(x, {along(kHeight), along(kWidth)}, Interpolation::linear);
}

/// The pixel that each sample falls in. By default, the edges of the two images coincide.
Spacing nearest_spacing(SamplingMode mode, Value x, int64_t axis, const Dim& count) {
  if (mode == SamplingMode::origin) mode = SamplingMode::unalign;
  return spacing_of(mode, x, axis, count).plus_half();
}

template <Interpolation interpolation>
Value resize_to_target(OpReader& op) {
  const Value x = op.input("x");
  const auto along = [&](int64_t axis) {
    const auto space = interpolation == Interpolation::linear ? spacing_of : nearest_spacing;
    return space(read_sampling_mode(op), x, axis, read_target_size(op, axis));
  };
  return resize(x, {along(kHeight), along(kWidth)}, interpolation);
}

Value import_resize(OpReader& op) {
  const Value x = op.input("x");
  const auto interpolation = choose<Interpolation>(
      "interpolation_mode", op.string("interpolation_mode", "LINEAR"),
      {{"LINEAR", Interpolation::linear}, {"NEAREST_NEIGHBOR", Interpolation::nearest}});
  const bool is_linear = interpolation == Interpolation::linear;
  const Shape shape = op.dims("shape");
  const int64_t axes = op.integer("resized_dims");
  check(axes >= 0 && axes <= std::ssize(shape), "resized_dims is {}, but the shape is {}", axes,
        shape);

  std::vector<Spacing> spacings;
  for (int64_t axis = -axes; axis < 0; ++axis) {
    Dim count = shape.end()[axis];
    op.graph().require({0, Requirement::Relation::at_most, count, "a size is negative"});
    // A zero keeps the input's size. Another tensor's size is taken as it is, to stay equal to it.
    if (count == 0 || count.lower_bound() < 0) count = count + max(1 - count, 0) * x.dim(axis);
    const auto space = is_linear ? spacing_of : nearest_spacing;
    spacings.push_back(space(read_sampling_mode(op), x, axis, count));
  }
  return cast(resize(is_linear ? cast(x, DType::f32) : x, spacings, interpolation), x.dtype());
}

// Boxes.

/// The first and the last position of each box along an axis, in pixels.
std::pair<Value, Value> box_ends(OpReader& op, Value boxes, Value x, int64_t axis) {
  const auto [is_centred, first_axis] = choose<std::pair<bool, int64_t>>(
      "box_coordinate_mode", op.string("box_coordinate_mode", "CORNERS_HEIGHT_FIRST"),
      {{"CORNERS_HEIGHT_FIRST", {false, kHeight}},
       {"CORNERS_WIDTH_FIRST", {false, kWidth}},
       {"CENTER_SIZE_HEIGHT_FIRST", {true, kHeight}},
       {"CENTER_SIZE_WIDTH_FIRST", {true, kWidth}}});
  boxes = boxes * op.number("spatial_scale", 1);
  if (op.flag("normalized_coordinates")) boxes = boxes * (size_of_axis(x, axis) - 1);
  const Value a = column(boxes, axis == first_axis ? 0 : 1);
  const Value b = column(boxes, axis == first_axis ? 2 : 3);
  return is_centred ? std::pair{a - b * 0.5, a + b * 0.5} : std::pair{a, b};
}

/// `spacing_of`, for a box whose ends are `length` apart: how far in sample `i` lies.
Value box_offsets(SamplingMode mode, Value length, Value i, double count) {
  switch (mode) {
    case SamplingMode::origin: return (length + 1) * i / count;
    case SamplingMode::unalign: return (length + 1) * (i + 0.5) / count - 0.5;
    case SamplingMode::offset: return maximum(length, scalar_like(i, 1)) * (i + 0.5) / count;
    default: break;
  }
  if (count > 1) return length * (i / (count - 1));
  return length * (mode == SamplingMode::align ? 0.5 : 0);
}

/// `boxes` is [..., 1, 4] and `images` is [..., 1, 1]. The result is [..., channels, height,
/// width].
Value crop_and_resize(OpReader& op, Value x, Value boxes, Value images) {
  std::vector<Value> positions;
  Value is_inside = scalar(op.graph(), DType::boolean, 1);
  for (const auto& [axis, name] : {std::pair{kHeight, "target_height"}, {kWidth, "target_width"}}) {
    const int64_t count = read_size(op, name);
    const auto [first, last] = box_ends(op, cast(boxes, x.dtype()), x, axis);
    const Value offsets = box_offsets(read_sampling_mode(op), abs(last - first),
                                      pixel_numbers(x, axis, count), static_cast<double>(count));
    const Value unclamped = first + sign(last - first) * offsets;
    const Value at = minimum(maximum(unclamped, minimum(first, last)), maximum(first, last));
    const Value in_image = minimum(relu(at), size_of_axis(x, axis) - 1);
    is_inside = apply(Fn::logical_and, is_inside, apply(Fn::equal, at, in_image));
    positions.push_back(at);
  }
  const Value padding = scalar_like(x, op.number("pad_value", 0));
  const Value crops = sample(x, images, positions, {});
  return move_axis(select(unsqueeze(is_inside, {-1}), crops, padding), -1, -3);
}

Value import_crop_resize(OpReader& op) {
  const Value x = read_images(op);
  if (op.opset() >= Opset::ios17) {
    const Value boxes = op.input("boxes");
    require_shape("boxes", boxes, 2, 1, 4);
    const Dim& count = boxes.dim(0);
    const Value images = op.has("box_indices") ? op.input("box_indices") : iota(op.graph(), count);
    return crop_and_resize(op, x, unsqueeze(boxes, {1}), reshape(images, {count, 1, 1}));
  }
  // A region is cut from every image, unless it starts with the index of one.
  const Value roi = op.input("roi");
  const int64_t entries = roi.dim(2) == 5 ? 5 : 4;
  require_shape("roi", roi, 5, 2, entries);
  const Value rows = reshape(roi, {roi.dim(0), 1, 1, entries});
  const Value images =
      entries == 5 ? column(rows, 0) : unsqueeze(iota(op.graph(), x.dim(0)), {1, 2});
  return crop_and_resize(op, x, narrow(rows, -1, entries - 4, 4), images);
}

// Warping.

/// `down` and `across` are coordinates, and broadcast to [batch, height, width].
Value warp(OpReader& op, Value x, Value down, Value across) {
  const Sampler sampler{
      choose<Interpolation>(
          "sampling_mode", lower_case(op.string("sampling_mode")),
          {{"bilinear", Interpolation::linear}, {"nearest", Interpolation::nearest}}),
      choose<Surround>("padding_mode", lower_case(op.string("padding_mode")),
                       {{"constant", Surround::fill},
                        {"border", Surround::edge},
                        {"reflection", Surround::reflect},
                        {"symmetric", Surround::symmetric}}),
      op.number("padding_value", 0)};
  // The coordinate at which the image starts, if it ends at 1.
  const auto lowest = choose<std::optional<double>>(
      "coordinates_mode", lower_case(op.string("coordinates_mode")),
      {{"unnormalized", {}}, {"normalized_minus_one_to_one", -1}, {"normalized_zero_to_one", 0}});
  const auto in_pixels = [&](Value coordinate, int64_t axis) {
    if (!lowest) return coordinate;
    const Value share = (coordinate - *lowest) / (1 - *lowest);
    const Value size = size_of_axis(x, axis);
    return op.flag("align_corners") ? share * (size - 1) : share * size - 0.5;
  };
  const Value images = unsqueeze(iota(op.graph(), x.dim(0)), {1, 2});
  op.graph().require({down.dim(0), Requirement::Relation::broadcasts_to, x.dim(0),
                      text("the coordinates are not for the batch of {}", x.type())});
  const Value y = sample(x, images, {in_pixels(down, kHeight), in_pixels(across, kWidth)}, sampler);
  return move_axis(y, -1, 1);
}

Value import_resample(OpReader& op) {
  const Value x = read_images(op);
  const Value points = cast(op.input("coordinates"), x.dtype());
  require_shape("coordinates", points, 4, 3, 2);
  return warp(op, x, squeeze(column(points, 1), {-1}), squeeze(column(points, 0), {-1}));
}

Value import_affine(OpReader& op) {
  const Value x = read_images(op);
  const Value matrices = op.input("transform_matrix");
  require_shape("transform_matrix", matrices, 2, 1, 6);
  // The centres of the result's pixels, which span -1 to 1 as the input's do.
  const auto centres = [&](int64_t axis, std::string_view name) {
    const int64_t count = read_size(op, name);
    const auto last = static_cast<double>(count - 1);
    const double span = op.flag("align_corners") ? std::max(last, 1.0) : last + 1;
    return (pixel_numbers(x, axis, count) * 2 - last) / span;
  };
  const Value down = centres(kHeight, "output_height");
  const Value across = centres(kWidth, "output_width");
  const auto transformed = [&](int64_t row) {
    const auto entry = [&](int64_t i) { return unsqueeze(column(matrices, 3 * row + i), {1}); };
    return entry(0) * across + entry(1) * down + entry(2);
  };
  return warp(op, x, transformed(1), transformed(0));
}

constexpr Rule kImageRules[] = {
    {"affine", import_affine},
    {"crop", import_crop},
    {"crop_resize", import_crop_resize},
    {"resample", import_resample},
    {"resize", import_resize},
    {"resize_bilinear", resize_to_target<Interpolation::linear>},
    {"resize_nearest_neighbor", resize_to_target<Interpolation::nearest>},
    {"upsample_bilinear", import_upsample_bilinear},
    {"upsample_nearest_neighbor", import_upsample_nearest_neighbor},
};

}  // namespace

std::span<const Rule> image_rules() { return kImageRules; }

}  // namespace pippin::importer::coreml
