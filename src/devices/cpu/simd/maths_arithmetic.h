#pragma once

// The functions that need no approximation: signs, roots, rounding and division.

#include "devices/cpu/simd/doubles.h"

namespace pippin::cpu::PIPPIN_ISA {

HWY_INLINE Floats neg(Floats x) { return hn::Neg(x); }
HWY_INLINE Floats abs(Floats x) { return hn::Abs(x); }
HWY_INLINE Floats sqrt(Floats x) { return hn::Sqrt(x); }
HWY_INLINE Floats rsqrt(Floats x) { return splat(1) / hn::Sqrt(x); }
HWY_INLINE Floats sign(Floats x) { return choose(abs(x) > splat(0), copy_sign(splat(1), x), x); }

// Highway's emulations of these can lose the sign of a zero.
HWY_INLINE Floats floor(Floats x) { return copy_sign(hn::Floor(x), x); }
HWY_INLINE Floats ceil(Floats x) { return copy_sign(hn::Ceil(x), x); }
HWY_INLINE Floats round(Floats x) { return copy_sign(hn::Round(x), x); }
HWY_INLINE Floats trunc(Floats x) { return copy_sign(hn::Trunc(x), x); }

HWY_INLINE Floats add(Floats a, Floats b) { return a + b; }
HWY_INLINE Floats sub(Floats a, Floats b) { return a - b; }
HWY_INLINE Floats mul(Floats a, Floats b) { return a * b; }
HWY_INLINE Floats div(Floats a, Floats b) { return a / b; }

HWY_INLINE Mask equal(Floats a, Floats b) { return a == b; }
HWY_INLINE Mask less(Floats a, Floats b) { return a < b; }
HWY_INLINE Mask less_equal(Floats a, Floats b) { return a <= b; }

// In double, a quotient of two floats that is below 2²⁸ never rounds up to a whole number, and the
// product of its floor and the divisor is exact.

HWY_INLINE Doubles floored_quotient(Doubles a, Doubles b) {
  return hn::CopySign(hn::Floor(a / b), a / b);
}
HWY_INLINE Doubles floored_rest(Doubles a, Doubles b) { return a - hn::Floor(a / b) * b; }

HWY_INLINE Floats floor_div(Floats a, Floats b) { return in_double<floored_quotient>(a, b); }

HWY_INLINE Floats mod(Floats a, Floats b) {
  const Mask is_rare = hn::Or(abs(a) > abs(b) * splat(0x1p28F), hn::IsInf(b));
  return except_where(is_rare, Fn::mod, a, b, copy_sign(in_double<floored_rest>(a, b), b));
}

/// No float's square overflows or underflows a double.
HWY_INLINE Doubles length(Doubles a, Doubles b) { return hn::Sqrt(a * a + b * b); }

HWY_INLINE Floats hypot(Floats a, Floats b) {
  // An infinite side settles the result, even if the other is NaN.
  return choose(hn::Or(hn::IsInf(a), hn::IsInf(b)), splat(kInfinity), in_double<length>(a, b));
}

}  // namespace pippin::cpu::PIPPIN_ISA
