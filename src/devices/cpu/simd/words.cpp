// From activations to the words that the register tile reads. The compiler vectorises these loops.

#include "devices/cpu/simd/dot.h"
#include "devices/cpu/simd/vector.h"

namespace pippin::cpu::PIPPIN_ISA {
namespace {

/// From the bits of an f32, to nearest even. A NaN stays one.
HWY_INLINE uint16_t to_bf16(uint32_t bits) {
  const bool is_nan = (bits & 0x7fff'ffff) > 0x7f80'0000;
  return static_cast<uint16_t>((is_nan ? bits | 0x40'0000 : bits + 0x7fff + (bits >> 16 & 1)) >>
                               16);
}

template <class From>
HWY_INLINE int16_t to_i16(From byte) {
  return byte;
}

template <class From>
HWY_INLINE uint8_t to_u8(From byte) {
  return static_cast<uint8_t>(std::is_signed_v<From> ? byte + 128 : byte);
}

template <class From, auto kConvert>
void to_words(const LoopArgs& given) {
  using To = decltype(kConvert(From{}));
  constexpr int64_t kPerWord = sizeof(float) / sizeof(To);
  const LoopArgs args = given;
  for (int64_t row = 0; row < args.rows; ++row) {
    const From* __restrict from = row_of<const From>(args.in[0], row);
    To* __restrict to = row_of<To>(args.out, row);
    const auto convert_row = [&](int64_t step) __attribute__((always_inline)) {
      for (int64_t i = 0; i < args.columns; ++i) {
        From element;
        copy_bytes(&element, from + i * step, sizeof(From));
        to[i] = kConvert(element);
      }
    };
    if (args.columns % kPerWord != 0)
      __builtin_memset(to + args.columns / kPerWord * kPerWord, 0, sizeof(float));
    args.in[0].step == 1 ? convert_row(1) : convert_row(args.in[0].step);
  }
}

template <class From>
Loop bytes_loop(Arithmetic arithmetic) {
  return arithmetic == Arithmetic::i8 ? to_words<From, to_u8<From>> : to_words<From, to_i16<From>>;
}

}  // namespace

Loop words_loop(DType from, Arithmetic arithmetic) {
  if (arithmetic == Arithmetic::bf16) return to_words<uint32_t, to_bf16>;
  return from == DType::i8 ? bytes_loop<int8_t>(arithmetic) : bytes_loop<uint8_t>(arithmetic);
}

}  // namespace pippin::cpu::PIPPIN_ISA
