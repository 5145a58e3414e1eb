#pragma once

// The arguments of the leaves that slide a window over pixels.

#include "devices/cpu/dot_args.h"

namespace pippin::cpu {

/// How a window moves along one axis.
struct WindowAxis {
  int64_t size;  ///< Of the input.
  int64_t window;
  int64_t step;
  int64_t dilation;
  int64_t before;  ///< Padding.
  int64_t after;
};

/// A line of the input along its last spatial axis, and the weights of the taps that fall on it.
struct WindowLine {
  const float* pixels;
  const float* weights;  ///< Null for pooling.
};

/// Computes some consecutive channels-last pixels of one line of the result, each channel alone.
/// Padding is never read.
struct WindowArgs {
  const WindowLine* lines;
  int64_t line_count;
  WindowAxis axis;
  int64_t pitch;         ///< From one pixel of a line to the next.
  int64_t weight_pitch;  ///< From one tap to the next.

  int64_t first_pixel;
  int64_t pixels;
  int64_t columns;  ///< Channels. The result has room for them rounded up to `kMaxLanes`.
  float* out;
  int64_t out_pitch;
  const Finish* finish;
  static constexpr bool accumulate = false;  // NOLINT(readability-identifier-naming)
};

/// out[j][p] = Σ over k < depth of planes[offsets[k] + p] · weights[k][j], for each p in some runs
/// of `kMaxLanes` places.
struct PlanarArgs {
  const float* planes;
  const int64_t* offsets;
  int64_t depth;
  const int64_t* starts;  ///< Of the runs.
  int64_t run_count;

  const float* weights = nullptr;
  int64_t weight_pitch = 0;
  int64_t outputs = 1;
  float* out = nullptr;
  int64_t out_pitch;
};

/// What a window makes of its elements.
enum class Fold : uint8_t { weighted_sum, sum, max };

using Slide = void (*)(const WindowArgs&);

}  // namespace pippin::cpu
