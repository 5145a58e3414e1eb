#pragma once

// The multiply-adds of the register tile. Words of narrow factors, and sums of integers, travel as
// the bits of floats, so that one tile serves them all.

#include "devices/cpu/dot_args.h"
#include "devices/cpu/simd/vector.h"

namespace pippin::cpu::PIPPIN_ISA {

template <Arithmetic kArithmetic>
struct Word {
  float bits;
};

template <class Weight>
inline constexpr bool kSumsIntegers = false;
template <Arithmetic kArithmetic>  // NOLINTNEXTLINE(google-readability-casting): there is none.
inline constexpr bool kSumsIntegers<Word<kArithmetic>> = is_integer(kArithmetic);

template <Arithmetic kArithmetic>
HWY_INLINE Floats load(const Word<kArithmetic>* from) {
  return load(&from->bits);
}

template <class Weight>
HWY_INLINE void add_products(Floats x, Floats weights, Floats& sums) {
#if HWY_TARGET == HWY_AVX2
  // Left to itself, g++ mixes the steps and shuffles the sums, until some spill.
  asm volatile("vfmadd231ps %2, %1, %0" : "+x"(sums.raw) : "x"(x.raw), "x"(weights.raw));
#else
  sums = mul_add(x, weights, sums);
#endif
}

/// No factor is beyond 255 either way, so two products are far from overflowing.
template <>
HWY_INLINE void add_products<Word<Arithmetic::i16>>(Floats x, Floats weights, Floats& sums) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  // Left to itself, g++ takes all the products first, and runs out of registers.
  Floats products;
  asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
      : "+v"(sums.raw), "=&v"(products.raw)
      : "v"(x.raw), "v"(weights.raw));
#else
  const auto high = [](Ints word) { return hn::ShiftRight<16>(word); };
  const auto low = [&](Ints word) { return high(hn::ShiftLeft<16>(word)); };
  const Ints a = bits_of(x);
  const Ints b = bits_of(weights);
  sums = from_bits(bits_of(sums) + low(a) * low(b) + high(a) * high(b));
#endif
}

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
// Not every processor of this level has these two. Written as assembly they need no compiler flag,
// which would let them into other code.

template <>
HWY_INLINE void add_products<Word<Arithmetic::bf16>>(Floats x, Floats weights, Floats& sums) {
  asm("vdpbf16ps %2, %1, %0" : "+v"(sums.raw) : "v"(x.raw), "v"(weights.raw));
}

template <>
HWY_INLINE void add_products<Word<Arithmetic::i8>>(Floats x, Floats weights, Floats& sums) {
  asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(x.raw), "v"(weights.raw));
}
#endif

}  // namespace pippin::cpu::PIPPIN_ISA
