#pragma once

// logaddexp(a, b) = max(a, b) + log(1 + e^-|a - b|), which is softplus when either is 0.

#include "devices/cpu/simd/maths.h"

namespace pippin::cpu::PIPPIN_ISA {

HWY_INLINE Floats logaddexp_by_exp(Floats a, Floats b) {
  // Equal infinities have no gap. A NaN reaches the result this way, even if `Max` drops it.
  const Floats gap = hn::IfThenZeroElse(a == b, a - b);
  const ReducedExponent reduced(at_least(hn::Or(gap, splat(-0.0F)), kExpUnderflow));
  const Floats e = times_power_of_two(reduced.mantissa(), reduced.n);
  // log(1 + e) / e from 0 to 1
  const Floats ratio = polynomial(e, 1.0F, -0.49999648F, 0.3332133F, -0.24857217F, 0.19153848F,
                                  -0.13754188F, 0.07920883F, -0.0300683F, 0.0053654225F);
  return mul_add(e, ratio, hn::Max(a, b));
}

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3

/// Column k is the polynomial in r, lowest power first, for log(1 + e^-(k + r)) with |r| ≤ ½.
alignas(64) inline constexpr float kSoftplusPieces[7][16] = {
    {0.6931472F, 0.3132617F, 0.12692802F, 0.048587352F, 0.018149927F, 0.0067153485F, 0.0024756852F,
     0.0009114665F, 0.00033540637F, 0.00012340219F, 4.53989e-05F, 1.6701562e-05F, 6.1441933e-06F,
     2.260327e-06F, 8.315284e-07F, 3.059023e-07F},
    {-0.50000024F, -0.2689415F, -0.11920293F, -0.047425866F, -0.01798621F, -0.006692852F,
     -0.0024726233F, -0.00091105123F, -0.0003353502F, -0.00012339461F, -4.5397872e-05F,
     -1.6701422e-05F, -6.144175e-06F, -2.2603244e-06F, -8.3152827e-07F, -3.0590223e-07F},
    {0.12500516F, 0.09830587F, 0.052496694F, 0.022588337F, 0.008831393F, 0.0033240272F,
     0.0012332519F, 0.00045510937F, 0.00016761887F, 6.1689585e-05F, 2.2697779e-05F, 8.3505065e-06F,
     3.0720685e-06F, 1.1301563e-06F, 4.1576305e-07F, 1.5295012e-07F},
    {-4.1312825e-05F, -0.015140248F, -0.013327588F, -0.00681561F, -0.0028379F, -0.0010931406F,
     -0.00040903743F, -0.00015142115F, -5.583264e-05F, -2.055693e-05F, -7.5650014e-06F,
     -2.7833457e-06F, -1.023965e-06F, -3.767021e-07F, -1.3857921e-07F, -5.098202e-08F},
    {-0.005058865F, -0.001471177F, 0.0016189369F, 0.0013720283F, 0.0006576083F, 0.0002659743F,
     0.00010127535F, 3.7729413e-05F, 1.3940764e-05F, 5.1378634e-06F, 1.892111e-06F, 6.9642545e-07F,
     2.560167e-07F, 9.42074e-08F, 3.4652697e-08F, 1.2754554e-08F},
    {-0.00024479296F, 0.0010058216F, 0.00018029357F, -0.00015280188F, -0.00011178962F,
     -5.0628412e-05F, -2.0005355e-05F, -7.5535327e-06F, -2.806764e-06F, -1.0367081e-06F,
     -3.813008e-07F, -1.4027076e-07F, -5.166719e-08F, -1.9007013e-08F, -6.9998896e-09F,
     -2.570264e-09F},
    {0.00048807063F, -6.910323e-05F, -0.00011935298F, -7.1116515e-06F, 1.3132633e-05F,
     7.3827687e-06F, 3.1225336e-06F, 1.2085591e-06F, 4.5993374e-07F, 1.6927618e-07F, 6.0491644e-08F,
     2.1770616e-08F, 8.490459e-09F, 3.0828298e-09F, 1.1450091e-09F, 4.0566686e-10F},
};

/// Where one instruction picks among 16 coefficients, short pieces take half the time.
HWY_INLINE Floats logaddexp(Floats a, Floats b) {
  const Floats gap = hn::Abs(a - b);
  const Floats magic = splat(0x1.8p23F);  // As in `ReducedExponent`.
  const Floats biased = gap + magic;
  const Floats r = gap - (biased - magic);
  const auto coefficient = [&](int power) {
    return look_up(load(kSoftplusPieces[power]), bits_of(biased));
  };
  Floats excess = coefficient(6);
  PIPPIN_UNROLL
  for (int power = 5; power >= 0; --power) excess = mul_add(excess, r, coefficient(power));

  const Floats result = hn::Max(a, b) + excess;
  const Mask is_covered = gap < splat(15.5F);
  if (HWY_LIKELY(hn::AllTrue(kF32, is_covered))) return result;
  return choose(is_covered, result, logaddexp_by_exp(a, b));
}

#else

HWY_INLINE Floats logaddexp(Floats a, Floats b) { return logaddexp_by_exp(a, b); }

#endif

}  // namespace pippin::cpu::PIPPIN_ISA
