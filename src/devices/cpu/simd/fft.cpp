#include "devices/cpu/simd/fft.h"

#include "devices/cpu/simd/vector.h"

namespace pippin::cpu::PIPPIN_ISA {
namespace {

struct Complex {
  Floats re;
  Floats im;
};

HWY_INLINE Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
HWY_INLINE Complex operator-(Complex a, Complex b) { return {a.re - b.re, a.im - b.im}; }
HWY_INLINE Complex operator*(Complex a, Floats b) { return {a.re * b, a.im * b}; }
HWY_INLINE Complex operator*(Complex a, Complex b) {
  return {hn::NegMulAdd(a.im, b.im, a.re * b.re), mul_add(a.im, b.re, a.re * b.im)};
}
HWY_INLINE Complex plus_i_times(Complex a, Complex b) { return {a.re - b.im, a.im + b.re}; }
HWY_INLINE Complex minus_i_times(Complex a, Complex b) { return {a.re + b.im, a.im - b.re}; }
HWY_INLINE Complex plus_scaled(Complex a, Complex b, Floats factor) {
  return {mul_add(b.re, factor, a.re), mul_add(b.im, factor, a.im)};
}

HWY_INLINE Complex load_point(const float* from) { return {load(from), load(from + kMaxLanes)}; }
HWY_INLINE Complex splat_pair(const float* from) { return {splat(from[0]), splat(from[1])}; }
HWY_INLINE void store_point(Complex z, float* to) {
  store(z.re, to);
  store(z.im, to + kMaxLanes);
}

/// Calls `body(offset)` for each vector of a point's real parts.
HWY_INLINE void across_lanes(const auto& body) {
#pragma GCC unroll 1
  for (int64_t lane = 0; lane < kMaxLanes; lane += kLanes) body(lane);
}

// Forward transforms of a few points, in place. Root k of their length is at `roots + k * step`.

HWY_INLINE void butterfly(Complex (&z)[2], const float*, int64_t) {
  const Complex sum = z[0] + z[1];
  z[1] = z[0] - z[1];
  z[0] = sum;
}

HWY_INLINE void butterfly(Complex (&z)[4], const float*, int64_t) {
  const Complex even[2] = {z[0] + z[2], z[0] - z[2]};
  const Complex odd[2] = {z[1] + z[3], z[1] - z[3]};
  z[0] = even[0] + odd[0];
  z[1] = minus_i_times(even[1], odd[1]);
  z[2] = even[0] - odd[0];
  z[3] = plus_i_times(even[1], odd[1]);
}

HWY_INLINE void butterfly(Complex (&z)[8], const float*, int64_t) {
  Complex even[4] = {z[0], z[2], z[4], z[6]};
  Complex odd[4] = {z[1], z[3], z[5], z[7]};
  butterfly(even, nullptr, 0);
  butterfly(odd, nullptr, 0);
  const Floats half_root = splat(0.70710678118654752F);
  odd[1] = minus_i_times(odd[1], odd[1]) * half_root;
  odd[3] = minus_i_times(odd[3], odd[3]) * half_root;
  PIPPIN_UNROLL for (int k = 0; k < 2; ++k) {
    z[k] = even[k] + odd[k];
    z[k + 4] = even[k] - odd[k];
    z[k + 2] = minus_i_times(even[k + 2], odd[k + 2]);
    z[k + 6] = plus_i_times(even[k + 2], odd[k + 2]);
  }
}

/// For an odd length. Points k and -k share their cosines, and their sines but for the sign.
template <int kRadix>
HWY_INLINE void butterfly(Complex (&z)[kRadix], const float* roots, int64_t step) {
  constexpr int kPairs = kRadix / 2;
  const Complex first = z[0];
  Complex sums[kPairs];
  Complex differences[kPairs];
  PIPPIN_UNROLL for (int j = 0; j < kPairs; ++j) {
    sums[j] = z[j + 1] + z[kRadix - 1 - j];
    differences[j] = z[j + 1] - z[kRadix - 1 - j];
    z[0] = z[0] + sums[j];
  }
  PIPPIN_UNROLL for (int k = 1; k <= kPairs; ++k) {
    Complex cosines = first;
    Complex sines{splat(0), splat(0)};
    PIPPIN_UNROLL for (int j = 0; j < kPairs; ++j) {
      const Complex root = splat_pair(roots + (j + 1) * k % kRadix * step);
      cosines = plus_scaled(cosines, sums[j], root.re);
      sines = plus_scaled(sines, differences[j], root.im);
    }
    z[k] = plus_i_times(cosines, sines);
    z[kRadix - k] = minus_i_times(cosines, sines);
  }
}

template <int kRadix>
HWY_NOINLINE void pass_of(const FftPassArgs& given) {
  const FftPassArgs args = given;
  // An inverse transform is a forward one with the two parts swapped, going in and coming out.
  const int64_t first_part = args.is_inverse ? kMaxLanes : 0;
  const int64_t to_other = kMaxLanes - 2 * first_part;
  const int64_t spacing = args.left * args.done;
  for (int64_t p = 0; p < args.left; ++p) {
    for (int64_t q = 0; q < args.done; ++q) {
      across_lanes([&](int64_t lane) __attribute__((always_inline)) {
        Complex z[kRadix];
        const float* from = args.in + (p * args.done + q) * kPointFloats + first_part + lane;
        PIPPIN_UNROLL for (int j = 0; j < kRadix; ++j, from += spacing * kPointFloats) {
          z[j] = {load(from), load(from + to_other)};
        }
        butterfly(z, args.roots, 2 * spacing);
        if (args.left == 1) {
          PIPPIN_UNROLL for (int k = 0; k < kRadix; ++k) z[k] = z[k] * splat(args.scale);
        } else {
          PIPPIN_UNROLL for (int k = 1; k < kRadix; ++k) {
            z[k] = z[k] * splat_pair(args.roots + 2 * p * args.done * k);
          }
        }
        float* to = args.out + (p * kRadix * args.done + q) * kPointFloats + first_part + lane;
        PIPPIN_UNROLL for (int k = 0; k < kRadix; ++k, to += args.done * kPointFloats) {
          store(z[k].re, to);
          store(z[k].im, to + to_other);
        }
      });
    }
  }
}

void pass(const FftPassArgs& args) {
  switch (args.radix) {
    case 2: return pass_of<2>(args);
    case 3: return pass_of<3>(args);
    case 4: return pass_of<4>(args);
    case 5: return pass_of<5>(args);
    case 7: return pass_of<7>(args);
    case 8: return pass_of<8>(args);
    case 11: return pass_of<11>(args);
    default: return pass_of<13>(args);
  }
}

void multiply(float* panel, const float* factors, int64_t points) {
  for (; points > 0; --points, panel += kPointFloats, factors += kPointFloats) {
    across_lanes([&](int64_t lane) {
      store_point(load_point(panel + lane) * load_point(factors + lane), panel + lane);
    });
  }
}

void untangle(const float* in, float* out, const float* shares, int64_t half) {
  for (int64_t k = 0; k <= half; ++k) {
    across_lanes([&](int64_t lane) {
      Complex mirrored = load_point(in + (half - k) * kPointFloats + lane);
      mirrored.im = hn::Neg(mirrored.im);
      const Complex gap = load_point(in + k * kPointFloats + lane) - mirrored;
      store_point(mirrored + gap * splat_pair(shares + 2 * k), out + k * kPointFloats + lane);
    });
  }
}

void split(const float* pairs, int64_t step, float* panel, int64_t points) {
  for (; points > 0; --points, pairs += step, panel += kPointFloats) {
    across_lanes([&](int64_t lane) {
      Complex z;
      hn::LoadInterleaved2(kF32, pairs + 2 * lane, z.re, z.im);
      store_point(z, panel + lane);
    });
  }
}

void join(const float* panel, float* pairs, int64_t step, int64_t points) {
  for (; points > 0; --points, pairs += step, panel += kPointFloats) {
    across_lanes([&](int64_t lane) {
      const Complex z = load_point(panel + lane);
      hn::StoreInterleaved2(z.re, z.im, kF32, pairs + 2 * lane);
    });
  }
}

}  // namespace

constinit const FftLeaves kFftLeaves = {pass, multiply, untangle, split, join};

}  // namespace pippin::cpu::PIPPIN_ISA
