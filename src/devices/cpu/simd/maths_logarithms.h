#pragma once

// Logarithms, and powers by way of them.

#include "devices/cpu/simd/maths.h"
#include "devices/cpu/simd/maths_arithmetic.h"

namespace pippin::cpu::PIPPIN_ISA {

/// x = 2ⁿ (1 + f), with 1 + f from 2/3 to 4/3. Where the logarithm of x is infinite or NaN, so is
/// n, and f is finite.
struct ReducedLogarithm {
  explicit HWY_INLINE ReducedLogarithm(Floats x) {
    const Mask is_tiny = x < splat(0x1p-126F);
    const Ints bits = bits_of(abs(choose(is_tiny, x * splat(0x1p23F), x)));
    const Ints exponent = hn::ShiftRight<23>(bits - splat_int(0x3f2a'aaab));
    f = from_bits(bits - hn::ShiftLeft<23>(exponent)) - splat(1);
    n = hn::ConvertTo(kF32, exponent) - hn::IfThenElseZero(is_tiny, splat(23));
    n = choose(x > splat(0), choose(x == splat(kInfinity), x, n),
               choose(x == splat(0), splat(-kInfinity), splat(kNan)));
  }

  /// log(1 + f) + `small`, which is added before the sum is large enough to swallow it.
  HWY_INLINE Floats log_of_mantissa(Floats small = splat(0)) const {
    const Floats tail = polynomial(f, -0.5F, 0.33333215F, -0.249998F, 0.20010446F, -0.16680376F,
                                   0.14005306F, -0.12185714F, 0.13986897F, -0.12885657F);
    return mul_add(f * f, tail, small) + f;
  }

  Floats n;
  Floats f;
};

HWY_INLINE Floats log(Floats x) {
  const ReducedLogarithm reduced(x);
  return mul_add(reduced.n, splat(kLn2), reduced.log_of_mantissa());
}

HWY_INLINE Floats log2(Floats x) {
  const ReducedLogarithm reduced(x);
  return mul_add(reduced.log_of_mantissa(), splat(kLog2E), reduced.n);
}

HWY_INLINE Floats log1p(Floats x) {
  const Floats sum = x + splat(1);
  // log(sum + lost) ≈ log(sum) + lost / sum
  const Floats correction = (x - (sum - splat(1))) / sum;
  const ReducedLogarithm reduced(sum);
  const Floats rest =
      reduced.log_of_mantissa(hn::IfThenZeroElse(hn::IsNaN(correction), correction));
  return copy_sign(mul_add(reduced.n, splat(kLn2), rest), x);
}

// log10 and pow work in double to about 35 bits, so that a result which a float can hold, such as
// log10(1000) or 3², is exact.

/// n + log₂(1 + f), by the series of 2 atanh(s).
HWY_INLINE Doubles wide_log2(Doubles n, Doubles f) {
  const Doubles s = f / (f + splat_double(2));
  const Doubles series =
      polynomial(s * s, 1.0, 1.0 / 3, 1.0 / 5, 1.0 / 7, 1.0 / 9, 1.0 / 11, 1.0 / 13);
  return hn::MulAdd(s * splat_double(2 * std::numbers::log2e), series, n);
}

HWY_INLINE Doubles wide_log10(Doubles n, Doubles f) {
  return wide_log2(n, f) * splat_double(std::numbers::ln2 / std::numbers::ln10);
}

/// (2ⁿ (1 + f))ʸ, for as far as floats reach.
HWY_INLINE Doubles wide_pow(Doubles n, Doubles f, Doubles y) {
  const Doubles limit = splat_double(200);
  Doubles exponent = y * wide_log2(n, f);
  exponent = hn::IfThenElse(hn::Abs(exponent) > limit, hn::CopySign(limit, exponent), exponent);

  const Doubles magic = splat_double(0x1.8p52 + 1023);  // As in `ReducedExponent`.
  const Doubles biased = exponent + magic;
  const Doubles r = (exponent - (biased - magic)) * splat_double(std::numbers::ln2);
  const auto power_of_two = hn::ShiftLeft<52>(hn::BitCast(hn::ScalableTag<uint64_t>(), biased));
  return hn::BitCast(kF64, power_of_two) * polynomial(r, 1.0, 1.0, 1.0 / 2, 1.0 / 6, 1.0 / 24,
                                                      1.0 / 120, 1.0 / 720, 1.0 / 5040,
                                                      1.0 / 40320);
}

HWY_INLINE Floats log10(Floats x) {
  const ReducedLogarithm reduced(x);
  return in_double<wide_log10>(reduced.n, reduced.f);
}

inline HWY_NOINLINE Floats general_pow(Floats x, Floats y) {
  const ReducedLogarithm reduced(abs(x));
  const Floats magnitude = in_double<wide_pow>(reduced.n, reduced.f, y);
  const Floats half = trunc(y) * splat(0.5F);
  const Mask is_whole = trunc(y) == y;
  const Mask is_odd = hn::AndNot(trunc(half) == half, is_whole);
  // C has a rule of its own for each of 0⁰, 1^∞, (-∞)^½ and the like.
  const Mask is_rare = hn::Or(hn::IsNaN(magnitude), hn::AndNot(is_whole, x < splat(0)));
  return except_where(is_rare, Fn::pow, x, y, choose(is_odd, copy_sign(magnitude, x), magnitude));
}

HWY_INLINE Doubles wide_cube(Doubles x) { return x * x * x; }

/// Squares and cubes are most of all powers, and take a tenth of the time.
HWY_INLINE Floats pow(Floats x, Floats y) {
  const Mask is_square = y == splat(2);
  const Mask is_simple = hn::Or(is_square, y == splat(3));
  const Floats simple = choose(is_square, x * x, in_double<wide_cube>(x));
  return hn::AllTrue(kF32, is_simple) ? simple : choose(is_simple, simple, general_pow(x, y));
}

}  // namespace pippin::cpu::PIPPIN_ISA
