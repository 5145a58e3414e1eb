#pragma once

// Transcendental functions of f32 vectors. The polynomials are minimax fits over the stated ranges.
// docs/numerics.md gives the error bounds, which tests/devices/maths_test.cpp holds them to.

#include "devices/cpu/simd/vector.h"

namespace pippin::cpu::PIPPIN_ISA {

/// c₀ + c₁x + c₂x² + ...
template <class... Rest>
HWY_INLINE Floats polynomial(Floats x, float c0, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat(c0);
  } else {
    return mul_add(polynomial(x, rest...), x, splat(c0));
  }
}

// ln 2 in two parts. The first is so short that its product with any exponent is exact.
inline constexpr float kLn2High = 0.693359375F;
inline constexpr float kLn2Low = -2.12194440e-4F;

/// x = n ln 2 + r, with |r| ≤ ln 2 / 2.
struct ReducedExponent {
  explicit HWY_INLINE ReducedExponent(Floats x) {
    // Adding 1.5 · 2²³ rounds to an integer, and leaves that integer in the low bits.
    const Floats magic = splat(0x1.8p23F);
    const Floats shifted = mul_add(x, splat(1.44269504F), magic);
    const Floats whole = shifted - magic;
    n = bits_of(shifted) - bits_of(magic);
    r = mul_add(whole, splat(-kLn2Low), mul_add(whole, splat(-kLn2High), x));
  }

  /// eʳ - 1
  HWY_INLINE Floats excess() const {
    return mul_add(
        r * r, polynomial(r, 0.49999994F, 0.16666521F, 0.041668266F, 0.008368676F, 0.0013820743F),
        r);
  }

  Ints n;
  Floats r;
};

/// 2ⁿ for n from -126 to 127, and 0 for -127.
HWY_INLINE Floats power_of_two(Ints n) { return from_bits(hn::ShiftLeft<23>(n + splat_int(127))); }

/// x · 2ⁿ, in two steps so that overflow and subnormal results round as they should.
HWY_INLINE Floats times_power_of_two(Floats x, Ints n) {
  const Ints half = hn::ShiftRight<1>(n);
  return x * power_of_two(half) * power_of_two(n - half);
}

HWY_INLINE Floats exp(Floats x) {
  const ReducedExponent reduced(at_most(at_least(x, -104), 89));
  return times_power_of_two(reduced.excess() + splat(1), reduced.n);
}

/// For x ≤ 0, where a result below 2⁻¹²⁶ may as well be zero.
HWY_INLINE Floats exp_of_nonpositive(Floats x) {
  const ReducedExponent reduced(at_least(x, -88));
  const Floats scale = power_of_two(reduced.n);
  return mul_add(reduced.excess(), scale, scale);
}

HWY_INLINE Floats log(Floats x) {
  const Mask is_tiny = x < splat(0x1p-126F);
  const Ints bits = bits_of(choose(is_tiny, x * splat(0x1p23F), x));
  // x = 2ⁿ (1 + f), with 1 + f from 2/3 to 4/3.
  const Ints exponent = hn::ShiftRight<23>(bits - splat_int(0x3f2a'aaab));
  const Floats f = from_bits(bits - hn::ShiftLeft<23>(exponent)) - splat(1);
  const Floats n = hn::ConvertTo(kF32, exponent) - hn::IfThenElseZero(is_tiny, splat(23));
  const Floats tail = polynomial(f, -0.5F, 0.33333215F, -0.249998F, 0.20010446F, -0.16680376F,
                                 0.14005306F, -0.12185714F, 0.13986897F, -0.12885657F);
  const Floats result = mul_add(n, splat(kLn2High), mul_add(f * f, tail, n * splat(kLn2Low)) + f);
  const Floats not_positive = choose(x == splat(0), splat(-kInfinity), splat(__builtin_nanf("")));
  return choose(x > splat(0), choose(x == splat(kInfinity), x, result), not_positive);
}

HWY_INLINE Floats tanh(Floats x) {
  const ReducedExponent reduced(at_most(hn::Abs(x), 10) * splat(2));
  const Floats scale = power_of_two(reduced.n);
  const Floats grown = mul_add(reduced.excess(), scale, scale - splat(1));  // e²ˣ - 1
  return hn::CopySignToAbs(grown / (grown + splat(2)), x);
}

/// factor / (1 + e⁻ˣ), by way of e^-|x|, which cannot overflow.
HWY_INLINE Floats times_sigmoid(Floats factor, Floats x) {
  const ReducedExponent reduced(at_least(hn::Neg(hn::Abs(x)), -170));
  const Floats mantissa = reduced.excess() + splat(1);
  const Ints half = hn::ShiftRight<1>(reduced.n);
  const Floats root = power_of_two(half);
  const Floats rest = mantissa * power_of_two(reduced.n - half);
  // The factor goes in before the product can underflow. Past the limit above, that product is 0.
  const Floats scaled = choose(x < splat(-170), factor * splat(0), factor * rest * root);
  return choose(x < splat(0), scaled, factor) / mul_add(rest, root, splat(1));
}

HWY_INLINE Floats sigmoid(Floats x) { return times_sigmoid(splat(1), x); }
HWY_INLINE Floats silu(Floats x) { return times_sigmoid(x, x); }

HWY_INLINE Floats gelu_tanh(Floats x) {
  return times_sigmoid(x, x * mul_add(x * x, splat(0.0713548163F), splat(1.59576912F)));
}

HWY_INLINE Floats erf(Floats x) {
  const Floats a = hn::Abs(x);
  const Floats near =
      mul_add(a,
              polynomial(a * a, 0.12837917F, -0.3761263F, 0.11283618F, -0.026855126F, 0.005190734F,
                         -0.00080307614F, 7.920368e-05F),
              a);
  // log(1 - erf) from 1 to 4, beyond which erf rounds to 1.
  const Floats log_rest =
      polynomial(at_most(a, 4) - splat(1), -1.8496056F, -2.638962F, -0.84319556F, -0.041069444F,
                 0.008822193F, -0.000549959F, -0.0005279822F, 0.0001487124F);
  return hn::CopySignToAbs(choose(a < splat(1), near, splat(1) - exp_of_nonpositive(log_rest)), x);
}

/// x Φ(x), from the normal distribution's tail Φ(-a) = e^(-a²/2) t P(t), for t = 1 / (1 + a/4).
/// Unlike 1 + erf, that loses nothing to cancellation for negative x.
HWY_INLINE Floats gelu(Floats x) {
  const Floats a = at_most(hn::Abs(x), 14);
  const Floats t = splat(1) / mul_add(a, splat(0.25F), splat(1));
  const Floats ratio =
      polynomial(t, 0.09978865F, 0.098662846F, 0.102731355F, 0.036811672F, 0.19280505F,
                 -0.19301872F, 0.28510606F, -0.14753582F, 0.024648864F);
  const Floats tail = exp_of_nonpositive(a * a * splat(-0.5F)) * (t * ratio);
  return x * choose(x < splat(0), tail, splat(1) - tail);
}

}  // namespace pippin::cpu::PIPPIN_ISA
