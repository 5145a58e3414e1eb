#pragma once

// The leaves of the FFT work on a *panel*: `kMaxLanes` transforms side by side. Each of its points
// is their real parts and then their imaginary parts, so no lane ever meets another.

#include "devices/cpu/leaves.h"

namespace pippin::cpu {

inline constexpr int64_t kPointFloats = 2 * kMaxLanes;

/// In the order in which they are taken out of a length.
inline constexpr int64_t kRadices[] = {8, 4, 2, 3, 5, 7, 11, 13};

/// One pass of Stockham's method, which leaves its results in order. A panel of radix · left · done
/// points holds `done` interleaved transforms, and each becomes `radix` transforms of `left`
/// points.
struct FftPassArgs {
  const float* in;
  float* out;
  int64_t radix;
  int64_t left;
  int64_t done;
  const float* roots;  ///< exp(-2πi k / points), as pairs.
  bool is_inverse;
  float scale;  ///< For the last pass, in which `left` is 1.
};

struct FftLeaves {
  void (*pass)(const FftPassArgs&);
  /// By another panel, point for point.
  void (*multiply)(float* panel, const float* factors, int64_t points);
  /// With c = conj(in[half - k]), out[k] = c + shares[k] · (in[k] - c), for k from 0 to `half`.
  void (*untangle)(const float* in, float* out, const float* shares, int64_t half);
  /// From and to memory in which each point is consecutive pairs, `step` floats after the last.
  void (*split)(const float* pairs, int64_t step, float* panel, int64_t points);
  void (*join)(const float* panel, float* pairs, int64_t step, int64_t points);
};

}  // namespace pippin::cpu
