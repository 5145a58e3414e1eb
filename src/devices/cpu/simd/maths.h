#pragma once

// The exponential, and the pieces of it from which the files maths_*.h build other functions.
//
// All polynomials in these files are minimax fits over the stated ranges, unless they are plainly
// Taylor series. docs/numerics.md gives the error bounds, and tests/devices/maths_test.cpp holds
// the functions to them.

#include "devices/cpu/simd/vector.h"

namespace pippin::cpu::PIPPIN_ISA {

/// c₀ + c₁x + c₂x² + ..., of floats or of doubles.
template <class Vector, class T, class... Rest>
HWY_INLINE Vector polynomial(Vector x, T c0, Rest... rest) {
  const Vector first = hn::Set(hn::ScalableTag<T>(), c0);
  if constexpr (sizeof...(rest) == 0) {
    return first;
  } else {
    return hn::MulAdd(polynomial(x, rest...), x, first);
  }
}

// ln 2 in two parts. The first is so short that its product with any exponent is exact.
inline constexpr float kLn2High = 0.693359375F;
inline constexpr float kLn2Low = -2.12194440e-4F;
inline constexpr float kLn2 = 0.693147181F;
inline constexpr float kLog2E = 1.44269504F;

/// x = n ln 2 + r, with n whole and |r| ≤ ln 2 / 2. The caller keeps |x| below 170.
struct ReducedExponent {
  explicit HWY_INLINE ReducedExponent(Floats x) {
    // Adding 1.5 · 2²³ rounds to an integer, and leaves that integer in the low bits.
    const Floats magic = splat(0x1.8p23F + 127);
    const Floats biased = mul_add(x, splat(kLog2E), magic);
    n = biased - magic;
    r = mul_add(n, splat(-kLn2Low), mul_add(n, splat(-kLn2High), x));
    power_of_two = from_bits(hn::ShiftLeft<23>(bits_of(biased)));
  }

  /// eʳ
  HWY_INLINE Floats mantissa() const {
    return polynomial(r, 1.0F, 1.0F, 0.49999994F, 0.16666521F, 0.041668266F, 0.008368676F,
                      0.0013820743F);
  }

  /// eˣ - 1, as accurate near zero as anywhere, if `power_of_two` is valid.
  HWY_INLINE Floats expm1() const {
    const Floats tail =
        polynomial(r, 0.49999997F, 0.16666546F, 0.041667435F, 0.008366259F, 0.0013870646F);
    return mul_add(mul_add(r * r, tail, r), power_of_two, power_of_two - splat(1));
  }

  Floats n;
  Floats r;
  Floats power_of_two;  ///< 2ⁿ for n from -126 to 127, and 0 for -127.
};

/// Below this, eˣ rounds to zero.
inline constexpr float kExpUnderflow = -104;

HWY_INLINE Floats exp(Floats x) {
  const ReducedExponent reduced(at_most(at_least(x, kExpUnderflow), 89));
  return times_power_of_two(reduced.mantissa(), reduced.n);
}

/// For x ≤ 0, where a result below 2⁻¹²⁶ may as well be zero.
HWY_INLINE Floats exp_of_nonpositive(Floats x) {
  const ReducedExponent reduced(at_least(x, -88));
  return reduced.mantissa() * reduced.power_of_two;
}

HWY_INLINE Floats expm1(Floats x) {
  // Beyond ±18 the smaller of the two terms is lost in rounding.
  const Floats result = choose(x > splat(18), exp(x), ReducedExponent(at_least(x, -18)).expm1());
  return copy_sign(result, x);
}

}  // namespace pippin::cpu::PIPPIN_ISA
