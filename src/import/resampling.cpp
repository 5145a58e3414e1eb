#include "import/resampling.h"

#include <algorithm>

#include "import/activations.h"
#include "import/layers.h"
#include "import/translation.h"
#include "ops/axes.h"
#include "ops/indexing.h"
#include "ops/movement.h"

namespace pippin::importer {
namespace {

Value number_like(Value like, const Dim& dim) {
  return cast(dim_value(like.graph(), dim), like.dtype());
}

Value one_minus(Value x) { return scalar_like(x, 1) - x; }

/// How often each pixel comes out, if the samples only repeat them.
std::optional<Dim> repeats(const Spacing& spacing, const Dim& size, Interpolation interpolation) {
  const auto& [axis, count, start, step, divisor] = spacing;
  if (size == 1) return count;
  if (count == size && start == 0 && step == divisor) return 1;
  const Dim factor = floor_div(divisor, step);
  const bool is_whole = count == size * factor && divisor == step * factor &&
                        provably_at_most(0, start) && provably_at_most(start + 1, step);
  if (interpolation == Interpolation::nearest && is_whole) return factor;
  return std::nullopt;
}

/// NumPy's `repeat` along every axis, as one broadcast.
Value repeat(Value x, const Shape& factors) {
  Shape spread;
  Shape copies;
  Shape merged;
  for (int axis = 0; axis < x.rank(); ++axis) {
    spread.push_back(x.dim(axis));
    copies.push_back(x.dim(axis));
    merged.push_back(x.dim(axis) * factors[axis]);
    if (factors[axis] == 1) continue;
    spread.emplace_back(1);
    copies.push_back(factors[axis]);
  }
  return reshape(broadcast_to(reshape(x, spread), copies), merged);
}

Value resize_axis(Value x, int axis, const Spacing& spacing, Interpolation interpolation) {
  const auto number = [&](const Dim& dim) { return dim_value(x.graph(), dim); };
  const Value divisor = number(spacing.divisor);
  const Value last = number(x.dim(axis) - 1);
  const Value unclamped = iota(x.graph(), spacing.count) * number(spacing.step);
  const Value scaled = minimum(relu(unclamped + number(spacing.start)), last * divisor);
  const Value below = scaled / divisor;
  if (interpolation == Interpolation::nearest) return gather(x, below, axis);

  Shape along(x.rank() - axis, 1);
  along[0] = spacing.count;
  const Value fraction =
      reshape(cast(scaled - below * divisor, x.dtype()) / cast(divisor, x.dtype()), along);
  const Value low = gather(x, below, axis) * one_minus(fraction);
  return low + gather(x, minimum(below + 1, last), axis) * fraction;
}

/// Brings positions into the image or, where it is surrounded by a fill, to within a pixel of it.
Value folded(Value position, const Dim& size, Surround surround) {
  const auto mirrored = [](Value at, const Dim& span) {
    const Value period = number_like(at, max(span * 2, 1));
    const Value phase = apply(Fn::mod, at, period);
    return minimum(phase, period - phase);
  };
  if (surround == Surround::reflect) position = mirrored(position, size - 1);
  if (surround == Surround::symmetric) position = mirrored(position + 0.5, size) - 0.5;
  const int64_t margin = surround == Surround::fill ? 1 : 0;
  return minimum(maximum(position, number_like(position, -margin)),
                 number_like(position, size - 1 + margin));
}

/// A place along one axis that counts towards each point.
struct Tap {
  Value index;   ///< Always in range.
  Value inside;  ///< Whether it was so before it was clamped.
  Value weight;
};

/// A pixel that counts towards each point: an image, and a tap along each axis.
struct Corner {
  Indices indices;
  Value inside;
  Value weight;

  Corner with(const Tap& tap) const {
    Corner next{indices, apply(Fn::logical_and, inside, tap.inside), weight * tap.weight};
    next.indices.push_back(tap.index);
    return next;
  }
};

std::vector<Tap> taps_along(Value position, const Dim& size, const Sampler& sampler) {
  const auto tap = [&](Value pixel, Value weight) {
    const Value wanted = cast(pixel, DType::i64);
    const Value index = minimum(relu(wanted), number_like(wanted, size - 1));
    return Tap{index, apply(Fn::equal, index, wanted), weight};
  };
  position = folded(position, size, sampler.surround);
  if (sampler.interpolation == Interpolation::nearest) {
    return {tap(apply(Fn::round, position), scalar_like(position, 1))};
  }
  const Value below = apply(Fn::floor, position);
  const Value fraction = position - below;
  return {tap(below, one_minus(fraction)), tap(below + 1, fraction)};
}

}  // namespace

Value resize(Value x, const std::vector<Spacing>& spacings, Interpolation interpolation) {
  Shape factors(x.rank(), 1);
  std::vector<Spacing> irregular;
  bool keeps_channels = x.rank() > 2;
  for (const Spacing& spacing : spacings) {
    const auto factor = repeats(spacing, x.dim(spacing.axis), interpolation);
    if (factor) factors[x.axis(spacing.axis)] = *factor;
    if (!factor) irregular.push_back(spacing);
    keeps_channels &= x.axis(spacing.axis) != 1 || factor == 1;
  }
  // The channels go last, and the axes after them each move down by one.
  if (keeps_channels) {
    x = move_axis(x, 1, -1);
    std::rotate(factors.begin() + 1, factors.begin() + 2, factors.end());
  }
  // Inner axes have the shortest slices, so they go first, while an upsampled image is still small.
  for (auto spacing = irregular.rbegin(); spacing != irregular.rend(); ++spacing) {
    const int axis = x.axis(spacing->axis);
    x = resize_axis(x, keeps_channels && axis > 1 ? axis - 1 : axis, *spacing, interpolation);
  }
  x = repeat(x, factors);
  return keeps_channels ? move_axis(x, -1, 1) : x;
}

Value sample(Value x, Value images, const std::vector<Value>& positions, const Sampler& sampler) {
  check_length("a position", positions.size(), spatial_rank(x));
  std::vector<Corner> corners{
      {{cast(images, DType::i64)}, scalar(x.graph(), DType::boolean, 1), scalar_like(x, 1)}};
  for (size_t a = 0; a < positions.size(); ++a) {
    const auto taps = taps_along(cast(positions[a], x.dtype()), x.shape()[a + 2], sampler);
    for (const Corner& corner : std::exchange(corners, {})) {
      for (const Tap& tap : taps) corners.push_back(corner.with(tap));
    }
  }

  const Value pixels = move_axis(x, 1, -1);
  Value sum;
  for (const auto& [indices, inside, weight] : corners) {
    Value pixel = gather_at(pixels, indices, Negative::refused);
    if (sampler.surround == Surround::fill) {
      pixel = select(unsqueeze(inside, {-1}), pixel, scalar_like(x, sampler.fill));
    }
    pixel = pixel * unsqueeze(weight, {-1});
    sum = sum ? sum + pixel : pixel;
  }
  return sum;
}

}  // namespace pippin::importer
