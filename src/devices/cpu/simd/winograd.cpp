// The two transforms of Winograd's F(4, 3), at the points 0, ±1, ±2 and ∞.

#include "devices/cpu/simd/winograd.h"

#include "devices/cpu/simd/vector.h"

namespace pippin::cpu::PIPPIN_ISA {
namespace {

/// Bᵀ d along one axis, where `in(i)` reads and `out(i, value)` writes.
HWY_INLINE void spread(const auto& in, const auto& out) {
  const Floats d[6] = {in(0), in(1), in(2), in(3), in(4), in(5)};
  const Floats even_1 = mul_add(d[2], splat(-4), d[4]);
  const Floats odd_1 = mul_add(d[1], splat(-4), d[3]);
  const Floats even_2 = d[4] - d[2];
  const Floats odd_2 = d[3] - d[1];
  out(0, mul_add(d[0] - d[2], splat(4), even_2));
  out(1, even_1 + odd_1);
  out(2, even_1 - odd_1);
  out(3, mul_add(odd_2, splat(2), even_2));
  out(4, mul_add(odd_2, splat(-2), even_2));
  out(5, mul_add(odd_2, splat(-4), d[5] - d[3]));
}

/// Aᵀ m along one axis.
HWY_INLINE void collect(const auto& in, const auto& out) {
  const Floats m[6] = {in(0), in(1), in(2), in(3), in(4), in(5)};
  const Floats even_1 = m[1] + m[2];
  const Floats odd_1 = m[1] - m[2];
  const Floats even_2 = m[3] + m[4];
  const Floats odd_2 = m[3] - m[4];
  out(0, m[0] + even_1 + even_2);
  out(1, mul_add(odd_2, splat(2), odd_1));
  out(2, mul_add(even_2, splat(4), even_1));
  out(3, mul_add(odd_2, splat(8), odd_1) + m[5]);
}

}  // namespace

void winograd_spread(const float* const* pixels, int64_t channels, float* points, int64_t spacing) {
  for (int64_t c = 0; c < channels; c += kLanes) {
    Floats half[6][6];
    for (int x = 0; x < 6; ++x) {
      spread([&](int y) { return load(pixels[y * 6 + x] + c); },
             [&](int y, Floats value) { half[y][x] = value; });
    }
    for (int y = 0; y < 6; ++y) {
      spread([&](int x) { return half[y][x]; },
             [&](int x, Floats value) { store(value, points + (y * 6 + x) * spacing + c); });
    }
  }
}

void winograd_collect(const float* points, int64_t spacing, int64_t channels,
                      float* const* pixels) {
  for (int64_t c = 0; c < channels; c += kLanes) {
    Floats half[4][6];
    for (int x = 0; x < 6; ++x) {
      collect([&](int y) { return load(points + (y * 6 + x) * spacing + c); },
              [&](int y, Floats value) { half[y][x] = value; });
    }
    for (int y = 0; y < 4; ++y) {
      collect([&](int x) { return half[y][x]; },
              [&](int x, Floats value) { store(value, pixels[y * 4 + x] + c); });
    }
  }
}

}  // namespace pippin::cpu::PIPPIN_ISA
