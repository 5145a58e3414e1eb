#pragma once

#include "devices/cpu/leaves.h"
#include "devices/cpu/simd/vector.h"

namespace pippin::cpu::PIPPIN_ISA {

void every_other(const LoopArgs& given);

/// Swaps the rows and columns of a square that is held in registers.
HWY_INLINE void transpose_vectors([[maybe_unused]] Floats (&v)[kLanes]) {
#if HWY_TARGET != HWY_SCALAR
  // First within each block of 4 × 4, and then the blocks themselves.
  PIPPIN_UNROLL for (int i = 0; i < kLanes; i += 4) {
    const Floats even_low = hn::InterleaveLower(kF32, v[i], v[i + 2]);
    const Floats odd_low = hn::InterleaveLower(kF32, v[i + 1], v[i + 3]);
    const Floats even_high = hn::InterleaveUpper(kF32, v[i], v[i + 2]);
    const Floats odd_high = hn::InterleaveUpper(kF32, v[i + 1], v[i + 3]);
    v[i] = hn::InterleaveLower(kF32, even_low, odd_low);
    v[i + 1] = hn::InterleaveUpper(kF32, even_low, odd_low);
    v[i + 2] = hn::InterleaveLower(kF32, even_high, odd_high);
    v[i + 3] = hn::InterleaveUpper(kF32, even_high, odd_high);
  }
  const auto unzip = [](Floats& a, Floats& b) __attribute__((always_inline)) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
    const Floats even_blocks{_mm512_shuffle_f32x4(a.raw, b.raw, 0x88)};
    b = Floats{_mm512_shuffle_f32x4(a.raw, b.raw, 0xdd)};
#else
    const Floats even_blocks = hn::ConcatLowerLower(kF32, b, a);
    b = hn::ConcatUpperUpper(kF32, b, a);
#endif
    a = even_blocks;
  };
  PIPPIN_UNROLL for (int apart = 4; apart < kLanes; apart *= 2) {
    PIPPIN_UNROLL for (int i = 0; i < kLanes; ++i) {
      if ((i & apart) == 0) unzip(v[i], v[i | apart]);
    }
  }
#endif
}

}  // namespace pippin::cpu::PIPPIN_ISA
