#pragma once

// The circular and hyperbolic functions and their inverses. `tanh` is among the activations.

#include "devices/cpu/simd/maths_logarithms.h"

namespace pippin::cpu::PIPPIN_ISA {

inline constexpr float kPi = std::numbers::pi_v<float>;

/// x - n π/2. The first part of π/2 has 33 bits, so its product with n is exact up to 2²⁰.
HWY_INLINE Doubles less_quarter_turns(Doubles x, Doubles n) {
  return hn::NegMulAdd(n, splat_double(0x1.0b4611a626331p-34),
                       hn::NegMulAdd(n, splat_double(0x1.921fb544p0), x));
}

/// |x| = n π/2 + r, for |x| up to 2²⁰. As n comes from a rounded product, |r| can pass π/4, and the
/// polynomials hold to 0.95.
struct ReducedAngle {
  explicit HWY_INLINE ReducedAngle(Floats x) : is_too_large(abs(x) > splat(0x1p20F)) {
    const Floats magic = splat(0x1.8p23F);  // As in `ReducedExponent`.
    const Floats biased = mul_add(abs(x), splat(2 / kPi), magic);
    const Floats r = in_double<less_quarter_turns>(abs(x), biased - magic);
    const Floats z = r * r;
    n = hn::ShiftLeft<30>(bits_of(biased));
    sine = mul_add(r * z, polynomial(z, -0.16666667F, 0.00833336F, -0.00019844239F, 2.7405226e-06F),
                   r);
    cosine = polynomial(z, 1.0F, -0.49999997F, 0.041666415F, -0.0013882103F, 2.4070934e-05F);
  }

  /// sin |x|
  HWY_INLINE Floats sin() const { return negated_by(from_bits(n), choose(is_odd(), cosine, sine)); }
  HWY_INLINE Floats cos() const {
    return negated_by(from_bits(n ^ hn::ShiftLeft<1>(n)), choose(is_odd(), sine, cosine));
  }
  HWY_INLINE Mask is_odd() const {
    return hn::RebindMask(kF32, hn::TestBit(n, splat_int(1 << 30)));
  }

  Mask is_too_large;
  Ints n;         ///< Its two lowest bits, moved to the top.
  Floats sine;    ///< Of r.
  Floats cosine;  ///< Of r.
};

HWY_INLINE Floats sin(Floats x) {
  const ReducedAngle angle(x);
  return except_where(angle.is_too_large, Fn::sin, x, x, negated_by(x, angle.sin()));
}

HWY_INLINE Floats cos(Floats x) {
  const ReducedAngle angle(x);
  return except_where(angle.is_too_large, Fn::cos, x, x, angle.cos());
}

HWY_INLINE Floats tan(Floats x) {
  const ReducedAngle angle(x);
  return except_where(angle.is_too_large, Fn::tan, x, x, negated_by(x, angle.sin() / angle.cos()));
}

/// asin |x| up to ½. From there on, acos |x| / 2, which is asin √((1 - |x|) / 2).
HWY_INLINE Floats folded_asin(Floats x) {
  const Mask is_far = abs(x) > splat(0.5F);
  const Floats z = choose(is_far, mul_add(abs(x), splat(-0.5F), splat(0.5F)), x * x);
  const Floats s = choose(is_far, sqrt(z), abs(x));
  return mul_add(
      s * z, polynomial(z, 0.16666754F, 0.07495252F, 0.04547604F, 0.024152093F, 0.042211797F), s);
}

HWY_INLINE Floats asin(Floats x) {
  const Floats angle = folded_asin(x);
  return copy_sign(choose(abs(x) > splat(0.5F), splat(kPi / 2) - (angle + angle), angle), x);
}

HWY_INLINE Floats acos(Floats x) {
  const Floats angle = copy_sign(folded_asin(x), x);
  const Floats far = hn::IfThenElseZero(x < splat(0), splat(kPi)) + (angle + angle);
  return choose(abs(x) > splat(0.5F), far, splat(kPi / 2) - angle);
}

HWY_INLINE Floats atan2(Floats y, Floats x) {
  const Mask is_steep = abs(y) > abs(x);
  Floats t = choose(is_steep, abs(x), abs(y)) / choose(is_steep, abs(y), abs(x));
  t = choose(abs(x) == abs(y), abs(sign(y)), t);  // 0 / 0 is flat, and ∞ / ∞ is diagonal.
  const Floats z = t * t;
  Floats angle = mul_add(t * z,
                         polynomial(z, -0.33333153F, 0.19993769F, -0.14211024F, 0.10665893F,
                                    -0.075519934F, 0.043209426F, -0.01636652F, 0.0029203598F),
                         t);
  angle = choose(is_steep, splat(kPi / 2) - angle, angle);
  return copy_sign(choose(copy_sign(splat(1), x) < splat(0), splat(kPi) - angle, angle), y);
}

HWY_INLINE Floats atan(Floats x) { return atan2(x, splat(1)); }

/// e^|x| / 2, which stays finite a little further than e^|x| does.
HWY_INLINE Floats half_exp_of_abs(Floats x) {
  const ReducedExponent reduced(at_most(abs(x), 90));
  return times_power_of_two(reduced.mantissa(), reduced.n - splat(1));
}

HWY_INLINE Floats sinh(Floats x) {
  const Floats half = half_exp_of_abs(x);
  const Floats z = x * x;
  const Floats near = mul_add(x * z, polynomial(z, 0.16666718F, 0.008330223F, 0.00020376634F), x);
  return copy_sign(choose(z < splat(1), near, half - splat(0.25F) / half), x);
}

HWY_INLINE Floats cosh(Floats x) {
  const Floats half = half_exp_of_abs(x);
  return half + splat(0.25F) / half;
}

/// log(1 + `excess`), for 1 + excess = a + √(a² ± 1). Well before a² overflows, that is log 2a.
HWY_INLINE Floats log_of_hyperbola(Floats a, Floats excess) {
  const Mask is_huge = a > splat(0x1p30F);
  return log1p(choose(is_huge, a, excess)) + hn::IfThenElseZero(is_huge, splat(kLn2));
}

HWY_INLINE Floats asinh(Floats x) {
  const Floats excess = abs(x) + x * x / (splat(1) + sqrt(mul_add(x, x, splat(1))));
  return copy_sign(log_of_hyperbola(abs(x), excess), x);
}

HWY_INLINE Floats acosh(Floats x) {
  const Floats t = x - splat(1);
  return choose(t < splat(0), splat(kNan), log_of_hyperbola(x, t + sqrt(mul_add(t, t, t + t))));
}

HWY_INLINE Floats atanh(Floats x) {
  const Floats a = abs(x);
  return copy_sign(log1p((a + a) / (splat(1) - a)) * splat(0.5F), x);
}

}  // namespace pippin::cpu::PIPPIN_ISA
