#pragma once

// Casts between f32 and 8-bit integers.

#include "devices/cpu/simd/vector.h"

namespace pippin::cpu::PIPPIN_ISA {

/// An int8_t or a uint8_t, as a type by which `load_first` and `store_first` find what follows.
template <class T>
struct Byte {
  T value;
};

/// Truncates and saturates to the range of `T`, with NaN as zero.
template <class T>
HWY_INLINE Ints saturated(Floats x) {
  constexpr float kLeast = std::is_signed_v<T> ? -128 : 0;
  const Floats held = hn::Min(hn::Max(x, splat(kLeast)), splat(kLeast + 255));
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  return Ints{_mm512_maskz_cvttps_epi32((x == x).raw, held.raw)};  // Highway would saturate again.
#else
  return hn::ConvertTo(kI32, hn::IfThenElseZero(x == x, held));
#endif
}

template <class T>
HWY_INLINE Floats load(const Byte<T>* from) {
  const hn::Rebind<T, decltype(kF32)> bytes;
  return hn::ConvertTo(kF32, hn::PromoteTo(kI32, hn::LoadU(bytes, &from->value)));
}

template <class T>
HWY_INLINE void store(Floats x, Byte<T>* to) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  _mm_storeu_si128(reinterpret_cast<__m128i*>(to),
                   _mm512_maskz_cvtepi32_epi8(0xffff, saturated<T>(x).raw));
#else
  const hn::Rebind<T, decltype(kF32)> bytes;
  hn::StoreU(hn::DemoteTo(bytes, saturated<T>(x)), bytes, &to->value);
#endif
}

}  // namespace pippin::cpu::PIPPIN_ISA
