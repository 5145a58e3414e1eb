// Padding, resizing and warping of traced arrays.

#include <bit>

#include "api/promotion.h"
#include "import/arranging.h"
#include "import/layers.h"
#include "import/resampling.h"
#include "pippin/nn.h"

namespace pippin::nn {
namespace {

using importer::AlignCorners;
using importer::Border;
using importer::Interpolation;
using importer::Scale;
using importer::Spacing;
using importer::Surround;

/// The entry of a table that lists its enum's values in order.
template <class T, class Enum>
T meaning_of(Enum value, std::initializer_list<T> table) {
  check(static_cast<size_t>(value) < table.size(), "there is no such mode");
  return table.begin()[static_cast<size_t>(value)];
}

template <class T>
const T& entry_for(int axis, std::string_view name, const std::vector<T>& given, const Array& x) {
  check(given.size() == 1 || std::ssize(given) == x.rank() - 2,
        "expected one {} for all spatial axes or for each, but found {}", name, given.size());
  return given[given.size() == 1 ? 0 : axis - 2];
}

/// ⌊size · factor⌋ in f64. Only a product that is never rounded can stay a formula.
Dim scaled_size(const Array& size, double factor, const Scale& scale) {
  const int64_t pixels = scale.pixels.value();
  if (std::has_single_bit<uint64_t>(pixels) &&
      factor * static_cast<double>(pixels) == static_cast<double>(scale.samples.value())) {
    return floor_div(Trace::current().dim_of(size) * scale.samples, pixels);
  }
  return convert<int64_t>(static_cast<double>(size) * factor);
}

Spacing spacing_along(int axis, const Array& x, const InterpolateOptions& options) {
  Trace& trace = Trace::current();
  const Dim size = trace.dim_of(x.size(axis));
  Scale scale;
  Dim count;
  if (options.size.empty()) {
    const double factor = entry_for(axis, "scale_factor", options.scale_factor, x);
    scale = Scale::of(static_cast<float>(factor));
    count = scaled_size(x.size(axis), factor, scale);
  } else {
    count = trace.dim_of(entry_for(axis, "size", options.size, x));
  }
  if (!options.size.empty() || options.recompute_scale_factor) scale = {count, size};
  trace.graph().require({1, Requirement::Relation::at_most, min(size, count),
                         "the spatial sizes of the input and the result must be positive"});

  if (options.align_corners) return Spacing::centre_to_centre(axis, size, count);
  if (options.mode == InterpolateMode::nearest) return Spacing::from_origin(axis, scale, count);
  const Spacing centres = Spacing::from_edge(axis, scale, count);
  return options.mode == InterpolateMode::nearest_exact ? centres.plus_half() : centres;
}

}  // namespace

Array pad(const Array& x, const std::vector<Array>& amounts, PadMode mode, const Array& value) {
  return record("pad", {x}, [&] {
    const int64_t axes = std::ssize(amounts) / 2;
    check(amounts.size() % 2 == 0 && axes <= x.rank(),
          "expected two amounts for each of some axes, but found {}", amounts.size());
    const auto border =
        meaning_of(mode, {Border::constant, Border::reflect, Border::edge, Border::wrap});
    const Shape sizes = Trace::current().shape_of(amounts);
    const Value fill = value_as(value, x.dtype());
    Value y = value_as(x, x.dtype());
    for (int64_t a = 0; a < axes; ++a) {
      y = importer::extend(y, -1 - a, sizes[2 * a], sizes[2 * a + 1], border, fill);
    }
    return exact(y, x.dtype());
  });
}

Array interpolate(const Array& x, const InterpolateOptions& options) {
  return record("interpolate", {x}, [&] {
    using enum Interpolation;
    const auto interpolation = meaning_of(options.mode, {nearest, nearest, linear, cubic});
    check(x.rank() > 2, "expected a batch, channels and spatial axes");
    check(options.size.empty() != options.scale_factor.empty(),
          "expected either size or scale_factor");
    check(interpolation != nearest || !(options.align_corners || options.antialias),
          "the nearest modes take neither align_corners nor antialias");
    check(!options.align_corners || !options.antialias,
          "antialias is not supported with align_corners");
    std::vector<Spacing> spacings;
    for (int axis = 2; axis < x.rank(); ++axis) spacings.push_back(spacing_along(axis, x, options));

    // With antialias, PyTorch follows Pillow.
    constexpr importer::Filter kPillow{
        .cubic_slope = -0.5, .antialias = true, .stays_inside = true};
    const DType dtype = interpolation == nearest ? x.dtype() : floating(x.dtype());
    return rounded(importer::resize(value_as(x, dtype), spacings, interpolation,
                                    options.antialias ? kPillow : importer::Filter{}),
                   dtype);
  });
}

Array grid_sample(const Array& x, const Array& grid, const GridSampleOptions& options) {
  return record("grid_sample", {x, grid}, [&] {
    using enum Interpolation;
    check(x.rank() == 4 || x.rank() == 5, "expected an input of 4 or 5 axes");
    const DType dtype = floating(promoted({x, grid}));
    const importer::Sampler sampler{
        meaning_of(options.mode, {nearest, linear, cubic}),
        meaning_of(options.padding_mode, {Surround::fill, Surround::edge, Surround::reflect})};
    const Value image = value_as(x, dtype);
    return rounded(importer::grid_sample(image, value_as(grid, dtype), sampler,
                                         AlignCorners{options.align_corners}),
                   dtype);
  });
}

Array affine_grid(const Array& theta, const std::vector<Array>& size, bool align_corners) {
  return record("affine_grid", {theta}, [&] {
    const DType dtype = floating(theta.dtype());
    const Shape shape = Trace::current().shape_of(size);
    return rounded(
        importer::affine_grid(value_as(theta, dtype), shape, AlignCorners{align_corners}), dtype);
  });
}

}  // namespace pippin::nn
