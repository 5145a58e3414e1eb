#pragma once

// What the kernels that use Winograd's F(4 × 4, 3 × 3) share.

#include <array>

#include "ops/sliding.h"
#include "runtime/schedule.h"

namespace pippin::cpu::winograd {

inline constexpr int64_t kTile = 4;
inline constexpr int64_t kPatch = 6;
inline constexpr int64_t kPoints = kPatch * kPatch;

/// What every instruction set has, for the transforms that are too light to need leaves.
using Four [[gnu::vector_size(4 * sizeof(float))]] = float;

inline bool is_plain(const Conv& op) {
  return op.groups == 1 && op.sliding.strides == Extents{1, 1} &&
         op.sliding.dilations == Extents{1, 1};
}

/// Where the channels of each pixel of a square lie, in an image of `place` that starts at `image`.
/// Beyond its edges they are `zeros`.
template <int64_t kSide>
std::array<const float*, kSide * kSide> pixels_at(const Place& place, const float* image,
                                                  int64_t top, int64_t left, const float* zeros) {
  std::array<const float*, kSide * kSide> pixels;
  for (int64_t i = 0; i < kSide * kSide; ++i) {
    const int64_t y = top + i / kSide;
    const int64_t x = left + i % kSide;
    const bool inside = y >= 0 && y < place.shape()[2] && x >= 0 && x < place.shape()[3];
    pixels[i] = inside ? image + y * place.strides()[2] + x * place.strides()[3] : zeros;
  }
  return pixels;
}

}  // namespace pippin::cpu::winograd
