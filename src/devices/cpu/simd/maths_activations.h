#pragma once

// The functions in which neural networks spend their time. Each is one exponential and a little
// more, with no branch between ranges, because its cost is its count of multiplications.

#include "devices/cpu/simd/maths.h"

namespace pippin::cpu::PIPPIN_ISA {

HWY_INLINE Floats tanh(Floats x) {
  const Floats a = at_most(hn::Abs(x), 10);
  const Floats grown = ReducedExponent(a + a).expm1();
  return copy_sign(grown / (grown + splat(2)), x);
}

/// 1 - e^(-a - a P(a)) for a = |x| up to 4, beyond which it rounds to 1.
HWY_INLINE Floats erf(Floats x) {
  const Floats a = at_most(hn::Abs(x), 4);
  const Floats p = polynomial(a, 0.12837921F, 0.63661635F, 0.10281569F, -0.01932603F,
                              0.00021262355F, 0.0012461678F, -0.00037881586F, 4.0379728e-05F);
  return copy_sign(ReducedExponent(hn::NegMulSub(a, p, a)).expm1(), x);
}

/// factor / (1 + e⁻ˣ)
HWY_INLINE Floats times_sigmoid(Floats factor, Floats x) {
  const ReducedExponent reduced(at_most(at_least(hn::Neg(x), -20), 140));
  // e⁻ˣ overflows before the quotient underflows, so far out both of its sides are scaled down.
  const Floats unit = choose(x < splat(-64), splat(0x1p-64F), splat(1));
  return factor * unit / (unit + times_power_of_two(reduced.mantissa() * unit, reduced.n));
}

HWY_INLINE Floats sigmoid(Floats x) { return times_sigmoid(splat(1), x); }
HWY_INLINE Floats silu(Floats x) { return times_sigmoid(x, x); }

HWY_INLINE Floats gelu_tanh(Floats x) {
  return times_sigmoid(x, x * mul_add(x * x, splat(0.0713548163F), splat(1.59576912F)));
}

/// x Φ(x) = max(x, 0) - a Φ(-a) for a = |x|, where Φ(-a) = e^(-a²/2) P(a) / Q(a) up to 15. Unlike
/// 1 + erf, that loses nothing to cancellation for negative x.
HWY_INLINE Floats gelu(Floats x) {
  const Floats a = at_most(hn::Abs(x), 15);
  const Floats p = polynomial(a, 0.5F, 0.43857846F, 0.18341877F, 0.040687244F, 0.004121999F);
  const Floats q =
      polynomial(a, 1.0F, 1.6750418F, 1.2033232F, 0.4699482F, 0.10199405F, 0.0103322035F);
  const Floats minus_half = a * splat(-0.5F);
  ReducedExponent reduced(a * minus_half);
  reduced.r = reduced.r + product_error(a, minus_half);  // Worth up to 64 ULP of the result.
  const Floats tail = times_power_of_two(a * p / q * reduced.mantissa(), reduced.n);
  return choose(x < splat(0), x * splat(0), x) - tail;
}

}  // namespace pippin::cpu::PIPPIN_ISA
