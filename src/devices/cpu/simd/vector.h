#pragma once

// Highway's vectors, with the few operations that it lacks or defines too loosely for us.
//
// This folder is compiled once for each instruction set, into the namespace PIPPIN_ISA. It calls no
// standard-library function that might be emitted out of line: the linker keeps one copy of each,
// and could hand an AVX-512 one to every caller.

#include <hwy/highway.h>

#include "devices/cpu/leaves.h"

#define PIPPIN_UNROLL _Pragma("GCC unroll 16")

namespace pippin::cpu::PIPPIN_ISA {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr hn::ScalableTag<float> kF32;
inline constexpr hn::Rebind<int32_t, decltype(kF32)> kI32;
inline constexpr hn::Rebind<uint32_t, decltype(kF32)> kU32;
inline constexpr hn::Rebind<uint16_t, decltype(kF32)> kU16;
inline constexpr hn::Rebind<uint8_t, decltype(kF32)> kU8;
using Floats = hn::Vec<hn::ScalableTag<float>>;
using Ints = hn::Vec<hn::ScalableTag<int32_t>>;
using Mask = hn::Mask<hn::ScalableTag<float>>;

inline constexpr int64_t kLanes = hn::MaxLanes(kF32);
static_assert(kLanes <= kMaxLanes);

inline constexpr float kInfinity = __builtin_inff();
inline constexpr float kNan = __builtin_nanf("");

#define PIPPIN_NEON (HWY_ARCH_ARM_A64 && HWY_TARGET != HWY_SCALAR)

/// Whether Highway converts f16 with the processor's instructions. Its emulation gets infinities
/// and overflow wrong.
#if (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2) || PIPPIN_NEON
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
HWY_INLINE Floats copy_sign(Floats magnitude, Floats sign) { return hn::CopySign(magnitude, sign); }
/// `x`, negated where the sign bit of `sign` is set.
HWY_INLINE Floats negated_by(Floats sign, Floats x) {
  return hn::Xor(x, hn::And(sign, splat(-0.0F)));
}

/// What rounding dropped from `a * b`.
HWY_INLINE Floats product_error(Floats a, Floats b) {
  if constexpr (HWY_NATIVE_FMA) return hn::MulSub(a, b, a * b);
  // Dekker's method: the products of 12-bit halves are exact.
  const Floats top = from_bits(splat_int(~0xfff));
  const Floats a_high = hn::And(a, top);
  const Floats b_high = hn::And(b, top);
  const Floats a_low = a - a_high;
  const Floats b_low = b - b_high;
  return a_high * b_high - a * b + a_high * b_low + a_low * b_high + a_low * b_low;
}

/// x · 2ⁿ for a whole n from -252 to 254. It overflows, and rounds to a subnormal, as it should.
HWY_INLINE Floats times_power_of_two(Floats x, Floats n) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  return Floats{_mm512_scalef_ps(x.raw, n.raw)};
#else
  // In two steps, since 2ⁿ itself may be no float. The low bits of this sum are n + 2 · 127.
  const Ints both = bits_of(n + splat(0x1.8p23F + 254));
  const Ints half = hn::ShiftRight<1>(both);
  return x * from_bits(hn::ShiftLeft<23>(half)) * from_bits(hn::ShiftLeft<23>(both - half));
#endif
}

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
/// The lanes of `table` that the low four bits of `indices` name. Highway wants the others clear.
HWY_INLINE Floats look_up(Floats table, Ints indices) {
  return Floats{_mm512_permutexvar_ps(indices.raw, table.raw)};
}
#endif

// Highway's Min and Max may drop a NaN. These are `Fn::min` and `Fn::max`, which keep it.
HWY_INLINE Floats minimum(Floats a, Floats b) { return choose(hn::Or(a < b, hn::IsNaN(a)), a, b); }
HWY_INLINE Floats maximum(Floats a, Floats b) { return choose(hn::Or(a > b, hn::IsNaN(a)), a, b); }

/// Limits that keep a NaN in `x`. x86's instructions return their second operand for one.
HWY_INLINE Floats at_most(Floats x, float limit) {
  if constexpr (HWY_ARCH_X86 && kHasF16) return hn::Min(splat(limit), x);
  return choose(x > splat(limit), splat(limit), x);
}
HWY_INLINE Floats at_least(Floats x, float limit) {
  if constexpr (HWY_ARCH_X86 && kHasF16) return hn::Max(splat(limit), x);
  return choose(x < splat(limit), splat(limit), x);
}

/// Keeps g++ from reading a value from memory again for each use, when loads are the scarcer.
HWY_INLINE Floats in_register(Floats x) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  asm("" : "+v"(x.raw));
#endif
  return x;
}

HWY_INLINE float sum_of(Floats x) { return hn::GetLane(hn::SumOfLanes(kF32, x)); }

/// Given typed pointers, clang would take them to be aligned.
HWY_INLINE void copy_bytes(void* to, const void* from, size_t count) {
  __builtin_memcpy(to, from, count);
}

// Loads cast to f32, and stores cast from it, as `convert` does. No address need be aligned.

HWY_INLINE Floats load(const float* from) { return hn::LoadU(kF32, from); }

HWY_INLINE Ints load_halfwords(const void* from) {
  return hn::PromoteTo(kI32, hn::LoadU(kU16, static_cast<const uint16_t*>(from)));
}

HWY_INLINE Floats load(const BFloat16* from) {
  return from_bits(hn::ShiftLeft<16>(load_halfwords(from)));
}

HWY_INLINE Floats load(const Half* from) {
#if (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2) || PIPPIN_NEON
  const hn::Rebind<hwy::float16_t, decltype(kF32)> f16;
  return hn::PromoteTo(kF32, hn::LoadU(f16, reinterpret_cast<const hwy::float16_t*>(from)));
#else
  const Ints bits = load_halfwords(from);
  const Floats magnitude = from_bits(hn::ShiftLeft<13>(bits & splat_int(0x7fff))) * splat(0x1p112F);
  const Floats special = hn::IfThenElseZero(magnitude >= splat(65536), splat(kInfinity));
  return hn::CopySignToAbs(hn::Or(magnitude, special), from_bits(hn::ShiftLeft<16>(bits)));
#endif
}

HWY_INLINE Floats load(const int32_t* from) { return hn::ConvertTo(kF32, hn::LoadU(kI32, from)); }

HWY_INLINE Floats load(const uint8_t* from) {
  return hn::ConvertTo(kF32, hn::PromoteTo(kI32, hn::LoadU(kU8, from)));
}

HWY_INLINE Floats load(const Bool* from) { return hn::Min(load(&from->byte), splat(1)); }

HWY_INLINE Floats load_splat(const float* from) {
  float value = 0;
  copy_bytes(&value, from, sizeof(value));
  return splat(value);
}

HWY_INLINE void store(Floats x, float* to) { hn::StoreU(x, kF32, to); }

/// The upper half of each lane is the nearest bf16, unless the lane is NaN.
HWY_INLINE auto bf16_bits(Floats x) {
  const auto bits = hn::BitCast(kU32, x);
  const auto is_odd = hn::TestBit(bits, hn::Set(kU32, 0x1'0000));
  return bits + hn::IfThenElse(is_odd, hn::Set(kU32, 0x8000), hn::Set(kU32, 0x7fff));
}

HWY_INLINE void store(Floats x, BFloat16* to) {
  const auto bits = hn::IfThenElse(hn::RebindMask(kU32, hn::IsNaN(x)),
                                   hn::BitCast(kU32, x) | hn::Set(kU32, 0x40'0000), bf16_bits(x));
  hn::StoreU(hn::TruncateTo(kU16, hn::ShiftRight<16>(bits)), kU16, reinterpret_cast<uint16_t*>(to));
}

/// Only if `kHasF16`.
HWY_INLINE void store(Floats x, Half* to) {
  const hn::Rebind<hwy::float16_t, decltype(kF32)> f16;
  hn::StoreU(hn::DemoteTo(f16, x), f16, reinterpret_cast<hwy::float16_t*>(to));
}

/// Truncates and saturates, with NaN as zero.
HWY_INLINE Ints to_ints(Floats x) {
  return hn::ConvertTo(kI32, hn::IfThenZeroElse(hn::IsNaN(x), x));
}

HWY_INLINE void store(Floats x, int32_t* to) { hn::StoreU(to_ints(x), kI32, to); }

HWY_INLINE void store(Floats x, uint8_t* to) {
  hn::StoreU(hn::DemoteTo(kU8, to_ints(at_most(x, 255))), kU8, to);
}

HWY_INLINE void store(Mask mask, Bool* to) {
  const auto ones = hn::IfThenElseZero(hn::RebindMask(kU32, mask), hn::Set(kU32, 1));
  hn::StoreU(hn::TruncateTo(kU8, ones), kU8, &to->byte);
}

/// Fewer than `kLanes` elements, touching no memory beyond them. The other lanes are zero.
template <class T>
HWY_INLINE Floats load_first(int64_t count, const T* from) {
  if constexpr (std::is_same_v<T, float> && HWY_TARGET <= HWY_AVX3 && HWY_ARCH_X86) {
    return hn::MaskedLoad(hn::FirstN(kF32, count), kF32, from);
  } else {
    T padded[kLanes] = {};
    copy_bytes(padded, from, count * sizeof(T));
    return load(padded);
  }
}

template <class Vector, class T>
HWY_INLINE void store_first(int64_t count, Vector x, T* to) {
  if constexpr (std::is_same_v<T, float> && HWY_TARGET <= HWY_AVX3 && HWY_ARCH_X86) {
    hn::BlendedStore(x, hn::FirstN(kF32, count), kF32, to);
  } else {
    T padded[kLanes];
    store(x, padded);
    copy_bytes(to, padded, count * sizeof(T));
  }
}

template <class T>
HWY_INLINE T* row_of(const Block& block, int64_t row) {
  return static_cast<T*>(block.data) + row * block.pitch;
}

// The members of this instruction set's `KernelSet`.
Loop apply_loop(Fn fn, DType dtype);
Loop integer_loop(Fn fn, DType dtype);  // The part of `apply_loop` that takes no floats.
Loop cast_loop(DType from, DType to);
Loop mark_loop(DType as);
Loop select_loop(DType dtype);
Loop reduce_loop(Reduction kind, DType dtype);
void chain(const ChainArgs& given);
void transpose(const LoopArgs& given);
void softmax(const SoftmaxArgs& given);

}  // namespace pippin::cpu::PIPPIN_ISA
