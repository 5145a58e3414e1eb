#pragma once

// Two ways out for the functions that f32 arithmetic can't get right: vectors of doubles, and for
// rare operands the reference itself. Either way, a lane's result depends on that lane alone.

#include "devices/cpu/rare_operands.h"
#include "devices/cpu/simd/vector.h"

namespace pippin::cpu::PIPPIN_ISA {

inline constexpr hn::ScalableTag<double> kF64;
using Doubles = hn::Vec<hn::ScalableTag<double>>;

HWY_INLINE Doubles splat_double(double value) { return hn::Set(kF64, value); }

/// The lanes of a vector, in memory.
struct Lanes {
  explicit HWY_INLINE Lanes(Floats x) { store(x, values); }
  HWY_INLINE Doubles widened_from(size_t lane) const {
    return hn::PromoteTo(kF64, hn::LoadU(hn::Rebind<float, decltype(kF64)>(), values + lane));
  }

  float values[kLanes];
};

/// `kFunction` of the operands widened to `Doubles`, rounded to f32.
template <auto kFunction, class... Operands>
HWY_INLINE Floats in_double(Operands... operands) {
  double wide[kLanes];
  PIPPIN_UNROLL
  for (size_t lane = 0; lane < kLanes; lane += hn::MaxLanes(kF64)) {
    hn::StoreU(kFunction(Lanes(operands).widened_from(lane)...), kF64, wide + lane);
  }
  // Not by `DemoteTo`, whose emulation never overflows to infinity.
  float narrow[kLanes];
  for (int64_t lane = 0; lane < kLanes; ++lane) narrow[lane] = static_cast<float>(wide[lane]);
  return load(narrow);
}

/// `usual`, with the reference's `fn(a, b)` in the lanes that are `rare`.
HWY_INLINE Floats except_where(Mask rare, Fn fn, Floats a, Floats b, Floats usual) {
  if (HWY_LIKELY(hn::AllFalse(kF32, rare))) return usual;
  Lanes results(usual);
  compute_where(Lanes(hn::IfThenElseZero(rare, splat(1))).values, fn, Lanes(a).values,
                Lanes(b).values, results.values, kLanes);
  return load(results.values);
}

}  // namespace pippin::cpu::PIPPIN_ISA
