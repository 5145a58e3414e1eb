// Quantisers, as graphs. Each rounds where ggml's reference code does, and so gives the same bytes,
// but for the last bit of a scale that comes from a sum.

#include <algorithm>
#include <map>
#include <numeric>

#include "import/activations.h"
#include "import/ggml/blocks.h"
#include "import/ggml/rounding.h"
#include "ops/movement.h"
#include "ops/reductions.h"
#include "ops/reinterpret.h"
#include "ops/views.h"

namespace pippin::ggml {
namespace {

using importer::abs;
using importer::clamp;
using importer::is_above;
using importer::is_below;

/// The bits of a block's numbers, as i32, for elements [groups, group size].
struct Numbers {
  Value codes;
  Value scale;
  Value minimum{};
};

Value along_rows(Reduction kind, Value x) { return reduce(kind, x, {1}, KeepDims::yes); }
Value largest_magnitude(Value x) { return along_rows(Reduction::max, abs(x)); }
Value as_integer(Value x) { return cast(x, DType::i32); }
Value zero_if(Value condition, Value x) { return select(condition, scalar_like(x, 0), x); }
Value is_zero(Value x) { return apply(Fn::equal, x, scalar_like(x, 0)); }
Value inverse_or_zero(Value x) { return zero_if(is_zero(x), importer::reciprocal(x)); }
Value f16_bits(Value x) { return as_integer(reinterpret(cast(x, DType::f16), DType::u16)); }
Value shifted_right(Value x, int count) { return apply(Fn::shift_right, x, scalar_like(x, count)); }

Value look_up(const Field& field, Value bits) {
  const pippin::Tensor levels = tensor_of(DType::f32, {std::ssize(field.levels)}, field.levels);
  return gather(bits.graph().constant(levels), bits, 0);
}

/// The first element of the largest magnitude, with its sign.
Value extreme_of(Value x) {
  const Value place = cast(iota(x.graph(), x.dim(1)), DType::f32);
  const Value is_lesser = apply(Fn::less, abs(x), largest_magnitude(x));
  const Value first =
      along_rows(Reduction::min, select(is_lesser, scalar_like(x, HUGE_VAL), place));
  return along_rows(Reduction::sum, zero_if(importer::not_equal(place, first), x));
}

/// The extreme element gets the lowest code.
Numbers by_extreme(const BlockLayout& layout, Value x) {
  const int middle = 1 << (layout.codes.bits() - 1);
  const Value scale = extreme_of(x) / -middle;
  const Value codes = clamp(x * inverse_or_zero(scale) + (middle + 0.5), 0, 2 * middle - 1);
  return {as_integer(codes), f16_bits(scale)};
}

/// The codes span the range.
Numbers by_range(const BlockLayout& layout, Value x) {
  const int top = (1 << layout.codes.bits()) - 1;
  const Value low = along_rows(Reduction::min, x);
  const Value scale = (along_rows(Reduction::max, x) - low) / top;
  const Value codes = clamp((x - low) * inverse_or_zero(scale) + 0.5, 0, top);
  return {as_integer(codes), f16_bits(scale), f16_bits(low)};
}

Numbers q8_0(const BlockLayout&, Value x) {
  const Value scale = largest_magnitude(x) / 127;
  return {as_integer(round_away(x * inverse_or_zero(scale))), f16_bits(scale)};
}

Numbers q2_0(const BlockLayout&, Value x) {
  const Value scale = largest_magnitude(x);
  return {as_integer(clamp(round_away(x * inverse_or_zero(scale)) + 1, 0, 3)), f16_bits(scale)};
}

Numbers q1_0(const BlockLayout&, Value x) {
  return {as_integer(apply(Fn::less_equal, scalar_like(x, 0), x)),
          f16_bits(mean(abs(x), {1}, KeepDims::yes))};
}

/// The nearest of the first `count` levels, which rise, given a test for being past a midpoint.
Value nearest_level(const Field& codes, int count, const auto& is_past) {
  Value index;
  for (int i = 1; i < count; ++i) {
    const Value step = as_integer(is_past((codes.levels[i - 1] + codes.levels[i]) / 2));
    index = index ? index + step : step;
  }
  return index;
}

/// The extreme element gets the lowest level. Then the scale is fitted by least squares, in which
/// each element weighs as much as its square.
Numbers iq4_nl(const BlockLayout& layout, Value x) {
  constexpr double kNegligible = 1e-15;
  const Value extreme = extreme_of(x);
  const Value scaled = inverse_or_zero(extreme / layout.codes.levels[0]) * x;
  const Value codes = nearest_level(layout.codes, 16, [&](float midpoint) {
    return apply(Fn::less_equal, scalar_like(x, midpoint), scaled);
  });
  const Value level = look_up(layout.codes, codes);
  const Value weighted = x * x * level;
  const Value scale =
      along_rows(Reduction::sum, weighted * x) / along_rows(Reduction::sum, weighted * level);
  return {codes, f16_bits(zero_if(is_below(abs(extreme), kNegligible), scale))};
}

/// Ties go towards zero, which has no sign.
Numbers fp4(const BlockLayout& layout, Value x, Value scale_bits) {
  const Value scale = look_up(layout.scale[0], scale_bits);
  const Value size = zero_if(is_zero(scale), abs(x));
  const Value magnitude = nearest_level(
      layout.codes, 8, [&](float midpoint) { return apply(Fn::less, scale * midpoint, size); });
  const Value is_negative = apply(Fn::logical_and, is_below(x, 0), is_above(magnitude, 0));
  return {select(is_negative, magnitude + 8, magnitude), scale_bits};
}

/// The largest element comes to lie from 4 to 8.
Numbers mxfp4(const BlockLayout& layout, Value x) {
  const Value exponent = shifted_right(reinterpret(largest_magnitude(x), DType::i32), 23);
  return fp4(layout, x, clamp(exponent - 2, 0, 255));
}

/// The largest element comes to lie near 6. ggml's E4M3 rounds ties up, goes from 256 straight to
/// its greatest value, and never rounds a subnormal up to a normal.
Numbers nvfp4(const BlockLayout& layout, Value x) {
  constexpr int kRebias = (127 - 7) << 3;
  const Value scale = clamp(largest_magnitude(x) / 6, 0, 448);
  const Value subnormal = as_integer(clamp(scale * 512 + 0.5, 0, 7));
  const Value normal = shifted_right(reinterpret(scale, DType::i32) + (1 << 19), 20) - kRebias;
  const Value saturated = select(is_below(normal, 0x78), normal, scalar_like(normal, 0x7e));
  const Value bits = select(is_below(scale, 0x1p-6), subnormal, saturated);
  return fp4(layout, x, clamp(bits, 0, 0x7e));  // A NaN must still index the table.
}

using Quantizer = Numbers (*)(const BlockLayout&, Value);

Quantizer quantizer_of(const ElementType& type) {
  const std::map<std::string_view, Quantizer> quantizers = {
      {"q1_0", q1_0},       {"q2_0", q2_0},     {"q4_0", by_extreme}, {"q4_1", by_range},
      {"q5_0", by_extreme}, {"q5_1", by_range}, {"q8_0", q8_0},       {"iq4_nl", iq4_nl},
      {"mxfp4", mxfp4},     {"nvfp4", nvfp4}};
  const auto found = quantizers.find(type.name);
  check(found != quantizers.end(), "no quantising to {}", type.name);
  return found->second;
}

/// The bytes that a plane fills, given i32 [blocks, numbers] that have its bits lowest.
Value bytes_of(const Plane& plane, Value numbers) {
  std::vector<int> order(plane.positions.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int i) { return plane.positions[i]; });
  Graph& graph = numbers.graph();
  if (!std::ranges::is_sorted(order))
    numbers = gather(numbers, graph.constant(tensor_of(DType::i32, {std::ssize(order)}, order)), 1);
  if (plane.width == 8) return cast(numbers, DType::u8);

  const int per_byte = 8 / plane.width;
  const Value parts = reshape(numbers, {numbers.dim(0), std::ssize(order) / per_byte, per_byte});
  const Value masked = apply(Fn::bitwise_and, parts, scalar_like(parts, (1 << plane.width) - 1));
  const Value placed =
      apply(Fn::shift_left, masked, as_integer(iota(graph, per_byte)) * plane.width);
  return cast(reduce(Reduction::sum, placed, {2}, KeepDims::no), DType::u8);
}

}  // namespace

Value encode(const ElementType& type, Value elements) {
  if (!type.has_blocks()) return cast(elements, type.stored);
  const Quantizer quantize = quantizer_of(type);
  const BlockLayout& layout = type.layout();
  Shape shape = elements.shape();
  shape.back() = floor_div(shape.back(), type.block_size);
  const Dim blocks = element_count(shape);
  const Shape grouped = {blocks * layout.groups(), type.block_size / layout.groups()};
  const Numbers numbers = quantize(layout, reshape(cast(elements, DType::f32), grouped));

  // In each of these types, a plane has a run of bytes to itself.
  std::map<int, Value> runs;
  const auto add = [&](const Field& field, Value bits) {
    bits = reshape(bits, {blocks, field.size()});
    for (const Plane& plane : field.planes) {
      runs[plane.positions[0]] = bytes_of(plane, bits);
      bits = shifted_right(bits, plane.width);
    }
  };
  add(layout.codes, numbers.codes);
  add(layout.scale[0], numbers.scale);
  if (numbers.minimum) add(layout.minimum[0], numbers.minimum);

  std::vector<Value> parts;
  for (const auto& [position, bytes] : runs) parts.push_back(bytes);
  shape.emplace_back(type.block_bytes);
  return reshape(concat(parts, 1), shape);
}

}  // namespace pippin::ggml
