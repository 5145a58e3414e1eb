#pragma once

// Reading images between their pixels: on a regular grid, or anywhere. The centre of a pixel is at
// its index. Both read channels-last, as convolutions write, so that a pixel moves as one slice.

#include "ir/graph.h"

namespace pippin::importer {

enum class Interpolation : uint8_t { nearest, linear, cubic };

/// The factor by which an axis grows: `samples` for every `pixels`.
struct Scale {
  /// The simplest fraction that rounds to `factor`, so that 0.7 of 10 is 7.
  static Scale of(float factor);

  Dim samples;
  Dim pixels;
};

/// Sample i of `count` along an axis lies at (start + i · step) / divisor. Being integers, they
/// leave no doubt about which side of a pixel's edge that is.
struct Spacing {
  int64_t axis;
  Dim count;
  Dim start;
  Dim step;
  Dim divisor;

  /// The first samples of the input and the result coincide, and a step is `size` / `count`.
  static Spacing from_origin(int64_t axis, const Dim& size, const Dim& count) {
    return {axis, count, 0, size, count};
  }
  /// The outer edges of their first and last pixels coincide.
  static Spacing edge_to_edge(int64_t axis, const Dim& size, const Dim& count) {
    return {axis, count, size - count, size * 2, count * 2};
  }
  /// The centres of their first and last pixels coincide. A single sample is the first pixel.
  static Spacing centre_to_centre(int64_t axis, const Dim& size, const Dim& count) {
    return {axis, count, 0, size - 1, max(count - 1, 1)};
  }

  /// The first two for a scale that is given apart, which the count may be rounded from.
  static Spacing from_origin(int64_t axis, const Scale& scale, const Dim& count) {
    return {axis, count, 0, scale.pixels, scale.samples};
  }
  static Spacing from_edge(int64_t axis, const Scale& scale, const Dim& count) {
    return {axis, count, scale.pixels - scale.samples, scale.pixels * 2, scale.samples * 2};
  }

  /// Half a pixel further on.
  Spacing plus_half() const { return {axis, count, start * 2 + divisor, step * 2, divisor * 2}; }
};

/// The details of an interpolation other than `nearest`.
struct Filter {
  double cubic_slope = -0.75;  ///< Of the cubic weight, one pixel from its centre.
  bool antialias = false;      ///< Where samples are further apart than pixels, it widens to match.
  bool stays_inside = false;   ///< Pixels beyond an end don't count, and the others count more.
};

/// Resamples some different axes, one after another. A position beyond an end reads that end.
/// `nearest` rounds positions down, and takes elements of any type.
Value resize(Value x, const std::vector<Spacing>& spacings, Interpolation interpolation,
             const Filter& filter = {});

/// What surrounds the image 1 2 3.
enum class Surround : uint8_t {
  fill,
  edge,       ///< 1 1 | 1 2 3 | 3 3
  reflect,    ///< 3 2 | 1 2 3 | 2 1
  symmetric,  ///< 2 1 | 1 2 3 | 3 2
};

struct Sampler {
  Interpolation interpolation = Interpolation::linear;  ///< `nearest` takes ties to even.
  Surround surround = Surround::edge;
  double fill = 0;
};

/// Reads x [batch, channels, spatial axes...] at any points. Each has an index into the batch in
/// `images`, which is checked, and a float in `positions` for each spatial axis. These all
/// broadcast to the shape of the points, and the result is [points..., channels].
Value sample(Value x, Value images, const std::vector<Value>& positions, const Sampler& sampler);

/// With `align_corners`, -1 and 1 are the centres of an image's first and last pixels, and
/// otherwise their outer edges.
enum class AlignCorners : bool { no, yes };

/// PyTorch's. `grid` is [batch, points' axes..., coordinates], with the last spatial axis first.
/// `reflect` mirrors at -1 and 1, wherever those are.
Value grid_sample(Value x, Value grid, Sampler sampler, AlignCorners align);
/// The grid for a result of `shape`, under the matrices `theta` [batch, n, n + 1].
Value affine_grid(Value theta, const Shape& shape, AlignCorners align);

}  // namespace pippin::importer
