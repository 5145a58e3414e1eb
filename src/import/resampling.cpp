#include "import/resampling.h"

#include <algorithm>

#include "import/activations.h"
#include "import/layers.h"
#include "import/translation.h"
#include "ops/axes.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/resample.h"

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

Value resize_axis(Value x, int axis, const Spacing& spacing, Interpolation interpolation,
                  const Filter& filter) {
  const auto number = [&](const Dim& dim) { return dim_value(x.graph(), dim); };
  if (interpolation == Interpolation::nearest) {
    const Value scaled =
        iota(x.graph(), spacing.count) * number(spacing.step) + number(spacing.start);
    return gather(x, minimum(relu(scaled) / number(spacing.divisor), number(x.dim(axis) - 1)),
                  axis);
  }
  // Between two pixels, leaving out the one beyond an end is the same as reading that end.
  const bool is_cubic = interpolation == Interpolation::cubic;
  return x.graph().add(Resample{axis, spacing.count, spacing.start, spacing.step, spacing.divisor,
                                is_cubic, filter.cubic_slope, filter.antialias,
                                filter.stays_inside && (is_cubic || filter.antialias)},
                       {x});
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
  if (sampler.interpolation == Interpolation::cubic) {
    // Here it is each pixel that is brought into the image, and not the position.
    std::vector<Tap> taps;
    for (const double offset : {-1, 0, 1, 2}) {
      const Value below = apply(Fn::floor, position);
      taps.push_back(tap(folded(below + offset, size, sampler.surround),
                         cubic_weight(abs(position - below - offset), Filter{}.cubic_slope)));
    }
    return taps;
  }
  position = folded(position, size, sampler.surround);
  if (sampler.interpolation == Interpolation::nearest) {
    return {tap(apply(Fn::round, position), scalar_like(position, 1))};
  }
  const Value below = apply(Fn::floor, position);
  const Value fraction = position - below;
  return {tap(below, one_minus(fraction)), tap(below + 1, fraction)};
}

}  // namespace

Scale Scale::of(float factor) {
  check(factor >= 0x1p-16F && factor <= 0x1p16F, "the scale factor {} is out of range", factor);
  // The convergents of its continued fraction, by Euclid's algorithm. The last is exact.
  int64_t denominator = int64_t{1} << 40;
  auto numerator = static_cast<int64_t>(factor * 0x1p40F);
  std::array<int64_t, 2> earlier{0, 1};
  std::array<int64_t, 2> latest{1, 0};
  do {
    const int64_t term = numerator / denominator;
    numerator = std::exchange(denominator, numerator % denominator);
    earlier = std::exchange(latest, {term * latest[0] + earlier[0], term * latest[1] + earlier[1]});
  } while (static_cast<float>(static_cast<double>(latest[0]) / static_cast<double>(latest[1])) !=
           factor);
  return {latest[0], latest[1]};
}

Value resize(Value x, const std::vector<Spacing>& spacings, Interpolation interpolation,
             const Filter& filter) {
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
    const int moved = keeps_channels && axis > 1 ? axis - 1 : axis;
    x = resize_axis(x, moved, *spacing, interpolation, filter);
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

Value grid_sample(Value x, Value grid, Sampler sampler, AlignCorners align) {
  using enum Requirement::Relation;
  const auto axes = static_cast<int64_t>(spatial_rank(x));
  const std::string problem =
      text("expected a grid of [batch, {} axes, {} coordinates]", axes, axes);
  check(grid.rank() == x.rank(), "{}, but found {}", problem, grid.type());
  x.graph().require({grid.dim(-1), equal, axes, problem});
  x.graph().require({grid.dim(0), equal, x.dim(0), "the grid is for another size of batch"});

  const bool aligns = align == AlignCorners::yes;
  if (sampler.surround == Surround::reflect && !aligns) sampler.surround = Surround::symmetric;
  std::vector<Value> positions;
  for (int64_t a = 0; a < axes; ++a) {
    const Value coordinate = squeeze(narrow(grid, -1, axes - 1 - a, 1), {-1});
    const Value share = (cast(coordinate, x.dtype()) + 1) * 0.5;
    const Value size = number_like(x, x.dim(a + 2));
    positions.push_back(aligns ? share * (size - 1) : share * size - 0.5);
  }
  Shape batch(axes + 1, 1);
  batch[0] = x.dim(0);
  return move_axis(sample(x, reshape(iota(x.graph(), x.dim(0)), batch), positions, sampler), -1, 1);
}

Value affine_grid(Value theta, const Shape& shape, AlignCorners align) {
  const int64_t axes = std::ssize(shape) - 2;
  check(axes == 2 || axes == 3, "expected size to have 4 or 5 entries, but found {}", shape);
  const Shape expected{shape[0], axes, axes + 1};
  const std::string problem = text("expected theta to be [batch, {}, {}]", axes, axes + 1);
  check(theta.rank() == 3, "{}, but found {}", problem, theta.type());
  for (int a = 0; a < 3; ++a) {
    theta.graph().require({theta.dim(a), Requirement::Relation::equal, expected[a], problem});
  }

  Shape spread(axes + 2, 1);
  spread.front() = shape[0];
  spread.back() = axes;
  const auto column = [&](int64_t index) { return reshape(narrow(theta, 2, index, 1), spread); };
  Value grid = column(axes);
  for (int64_t a = 0; a < axes; ++a) {
    const Dim& size = shape[a + 2];
    Shape along(axes - a + 1, 1);
    along[0] = size;
    const Value pixels = reshape(cast(iota(theta.graph(), size), theta.dtype()), along);
    const Value span = number_like(theta, align == AlignCorners::yes ? max(size - 1, 1) : size);
    grid = grid + (pixels * 2 - number_like(theta, size - 1)) / span * column(axes - 1 - a);
  }
  return grid;
}

}  // namespace pippin::importer
