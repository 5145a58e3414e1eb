#pragma once

// Reading images between their pixels: on a regular grid, or anywhere. The centre of a pixel is at
// its index. Both read channels-last, as convolutions write, so that a pixel moves as one slice.

#include "ir/graph.h"

namespace pippin::importer {

enum class Interpolation : uint8_t { nearest, linear };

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

  /// Half a pixel further on.
  Spacing plus_half() const { return {axis, count, start * 2 + divisor, step * 2, divisor * 2}; }
};

/// Resamples some different axes, one after another. A position beyond an end reads that end.
/// `nearest` rounds positions down, and takes elements of any type.
Value resize(Value x, const std::vector<Spacing>& spacings, Interpolation interpolation);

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

}  // namespace pippin::importer
