#pragma once

// Highway's vectors, with the few operations that it lacks or defines too loosely for us.
//
// This folder is compiled once for each instruction set, into the namespace PIPPIN_ISA. It calls no
// standard-library function that might be emitted out of line: the linker keeps one copy of each,
// and could hand an AVX-512 one to every caller.

#include <hwy/highway.h>

#include "devices/cpu/kernel_set.h"

#define PIPPIN_UNROLL _Pragma("GCC unroll 16")

namespace pippin::cpu::PIPPIN_ISA {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr hn::ScalableTag<float> kF32;
inline constexpr hn::Rebind<int32_t, decltype(kF32)> kI32;
inline constexpr hn::Rebind<uint32_t, decltype(kF32)> kU32;
inline constexpr hn::Rebind<uint16_t, decltype(kF32)> kU16;
using Floats = hn::Vec<hn::ScalableTag<float>>;
using Ints = hn::Vec<hn::ScalableTag<int32_t>>;
using Mask = hn::Mask<hn::ScalableTag<float>>;

inline constexpr int64_t kLanes = hn::MaxLanes(kF32);
static_assert(kLanes <= kMaxLanes);

inline constexpr float kInfinity = __builtin_inff();

/// Whether Highway converts f16 with the processor's instructions. Its emulation gets infinities
/// and overflow wrong.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
inline constexpr bool kHasF16 = true;
#else
inline constexpr bool kHasF16 = false;
#endif

HWY_INLINE Floats splat(float value) { return hn::Set(kF32, value); }
HWY_INLINE Ints splat_int(int32_t value) { return hn::Set(kI32, value); }
HWY_INLINE Ints bits_of(Floats x) { return hn::BitCast(kI32, x); }
HWY_INLINE Floats from_bits(Ints x) { return hn::BitCast(kF32, x); }
HWY_INLINE Floats choose(Mask mask, Floats yes, Floats no) { return hn::IfThenElse(mask, yes, no); }
/// Rounds once where the processor has FMA, and twice where it doesn't.
HWY_INLINE Floats mul_add(Floats a, Floats b, Floats c) { return hn::MulAdd(a, b, c); }

// Highway's Min and Max drop a NaN on x86. These are `Fn::min` and `Fn::max`, which keep it.
HWY_INLINE Floats minimum(Floats a, Floats b) { return choose(hn::Or(a < b, hn::IsNaN(a)), a, b); }
HWY_INLINE Floats maximum(Floats a, Floats b) { return choose(hn::Or(a > b, hn::IsNaN(a)), a, b); }

/// Limits that keep a NaN in `x`. x86's instructions return their second operand for one.
HWY_INLINE Floats at_most(Floats x, float limit) {
  if constexpr (kHasF16) return hn::Min(splat(limit), x);
  return choose(x > splat(limit), splat(limit), x);
}
HWY_INLINE Floats at_least(Floats x, float limit) {
  if constexpr (kHasF16) return hn::Max(splat(limit), x);
  return choose(x < splat(limit), splat(limit), x);
}

HWY_INLINE float sum_of(Floats x) { return hn::GetLane(hn::SumOfLanes(kF32, x)); }

// Loads widen to f32, and stores round to nearest. No address need be aligned.

HWY_INLINE Floats load(const float* from) { return hn::LoadU(kF32, from); }

HWY_INLINE Ints load_halfwords(const void* from) {
  return hn::PromoteTo(kI32, hn::LoadU(kU16, static_cast<const uint16_t*>(from)));
}

HWY_INLINE Floats load(const BFloat16* from) {
  return from_bits(hn::ShiftLeft<16>(load_halfwords(from)));
}

HWY_INLINE Floats load(const Half* from) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  const hn::Rebind<hwy::float16_t, decltype(kF32)> f16;
  return hn::PromoteTo(kF32, hn::LoadU(f16, reinterpret_cast<const hwy::float16_t*>(from)));
#else
  const Ints bits = load_halfwords(from);
  const Floats magnitude = from_bits(hn::ShiftLeft<13>(bits & splat_int(0x7fff))) * splat(0x1p112F);
  const Floats special = hn::IfThenElseZero(magnitude >= splat(65536), splat(kInfinity));
  return hn::CopySignToAbs(hn::Or(magnitude, special), from_bits(hn::ShiftLeft<16>(bits)));
#endif
}

HWY_INLINE Floats load_splat(const float* from) {
  float value = 0;
  __builtin_memcpy(&value, from, sizeof(value));
  return splat(value);
}

HWY_INLINE void store(Floats x, float* to) { hn::StoreU(x, kF32, to); }

/// The upper half of each lane is the nearest bf16.
HWY_INLINE auto bf16_bits(Floats x) {
  const auto bits = hn::BitCast(kU32, x);
  const auto is_odd = hn::ShiftRight<16>(bits) & hn::Set(kU32, 1);
  return hn::IfThenElse(hn::RebindMask(kU32, hn::IsNaN(x)), bits | hn::Set(kU32, 0x40'0000),
                        bits + hn::Set(kU32, 0x7fff) + is_odd);
}

HWY_INLINE void store(Floats x, BFloat16* to) {
  hn::StoreU(hn::DemoteTo(kU16, hn::BitCast(kI32, hn::ShiftRight<16>(bf16_bits(x)))), kU16,
             reinterpret_cast<uint16_t*>(to));
}

/// Only if `kHasF16`.
HWY_INLINE void store(Floats x, Half* to) {
  const hn::Rebind<hwy::float16_t, decltype(kF32)> f16;
  hn::StoreU(hn::DemoteTo(f16, x), f16, reinterpret_cast<hwy::float16_t*>(to));
}

/// Fewer than `kLanes` elements, touching no memory beyond them. The other lanes are zero.
template <class T>
HWY_INLINE Floats load_first(int64_t count, const T* from) {
  if constexpr (sizeof(T) == 4 && HWY_TARGET <= HWY_AVX3 && HWY_ARCH_X86) {
    return hn::MaskedLoad(hn::FirstN(kF32, count), kF32, from);
  } else {
    T padded[kLanes] = {};
    __builtin_memcpy(padded, from, count * sizeof(T));
    return load(padded);
  }
}

template <class T>
HWY_INLINE void store_first(int64_t count, Floats x, T* to) {
  if constexpr (sizeof(T) == 4 && HWY_TARGET <= HWY_AVX3 && HWY_ARCH_X86) {
    hn::BlendedStore(x, hn::FirstN(kF32, count), kF32, to);
  } else {
    T padded[kLanes];
    store(x, padded);
    __builtin_memcpy(to, padded, count * sizeof(T));
  }
}

template <class T>
HWY_INLINE T* row_of(const Block& block, int64_t row) {
  return static_cast<T*>(block.data) + row * block.pitch;
}

// The members of this instruction set's `KernelSet`.
Loop apply_loop(Fn fn, DType dtype);
Loop cast_loop(DType from, DType to);
Loop mark_loop(DType as);
Loop select_loop(DType dtype);
Loop reduce_loop(Reduction kind, DType dtype);
void transpose(const LoopArgs& args);
Dot dot_kernel(DType weights);
void softmax(const SoftmaxArgs& args);

}  // namespace pippin::cpu::PIPPIN_ISA
