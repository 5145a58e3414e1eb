// Casts to and from f32, and rounding marks. The loads and stores of vector.h do the converting.

#include "devices/cpu/simd/bytes.h"
#include "devices/cpu/simd/map.h"

namespace pippin::cpu::PIPPIN_ISA {
namespace {

HWY_INLINE Floats same(Floats x) { return x; }
HWY_INLINE Mask is_nonzero(Floats x) { return hn::Not(x == splat(0)); }

HWY_INLINE Floats through_bf16(Floats x) {
  return choose(x == x, hn::BitCast(kF32, bf16_bits(x) & hn::Set(kU32, 0xffff'0000)), x);
}

HWY_INLINE Floats through_f16(Floats x) {
  const hn::Rebind<hwy::float16_t, decltype(kF32)> f16;
  return hn::PromoteTo(kF32, hn::DemoteTo(f16, x));
}

constexpr int kUnroll = 2;

Loop cast_to_f32(DType from) {
  switch (from) {
    case DType::boolean: return unary<same, kUnroll, Bool>;
    case DType::i8: return unary<same, kUnroll, Byte<int8_t>>;
    case DType::u8: return unary<same, kUnroll, Byte<uint8_t>>;
    case DType::i32: return unary<same, kUnroll, int32_t>;
    case DType::f16: return unary<same, kUnroll, Half>;
    case DType::bf16: return unary<same, kUnroll, BFloat16>;
    case DType::f32: return unary<same, kUnroll>;
    default: return nullptr;
  }
}

Loop cast_from_f32(DType to) {
  switch (to) {
    case DType::boolean: return unary<is_nonzero, kUnroll, float, Bool>;
    case DType::i8: return unary<same, kUnroll, float, Byte<int8_t>>;
    case DType::u8: return unary<same, kUnroll, float, Byte<uint8_t>>;
    case DType::i32: return unary<same, kUnroll, float, int32_t>;
    case DType::f16: return kHasF16 ? unary<same, kUnroll, float, Half> : nullptr;
    case DType::bf16: return unary<same, kUnroll, float, BFloat16>;
    default: return nullptr;
  }
}

}  // namespace

Loop cast_loop(DType from, DType to) {
  if (to == DType::f32) return cast_to_f32(from);
  return from == DType::f32 ? cast_from_f32(to) : nullptr;
}

Loop mark_loop(DType as) {
  if (as == DType::bf16) return unary<through_bf16, kUnroll>;
  return kHasF16 ? unary<through_f16, kUnroll> : nullptr;
}

}  // namespace pippin::cpu::PIPPIN_ISA
