#pragma once

#include "devices/cpu/simd/vector.h"

namespace pippin::cpu::PIPPIN_ISA {

/// The greatest or the least of lanes that are not NaN.
template <bool kIsMax>
HWY_INLINE float extreme_lane(Floats x) {
#if HWY_TARGET == HWY_EMU128
  // Highway's own starts from the largest finite float, and so loses an infinity.
  float extreme = x.raw[0];
  for (const float lane : x.raw) extreme = kIsMax ? HWY_MAX(extreme, lane) : HWY_MIN(extreme, lane);
  return extreme;
#else
  return hn::GetLane(kIsMax ? hn::MaxOfLanes(kF32, x) : hn::MinOfLanes(kF32, x));
#endif
}

}  // namespace pippin::cpu::PIPPIN_ISA
