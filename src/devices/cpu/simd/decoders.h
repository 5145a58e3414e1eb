#pragma once

// From the codes of compressed weights to their values, in registers. Each object serves one vector
// of columns.

#include "devices/cpu/simd/vector.h"

namespace pippin::cpu::PIPPIN_ISA {

using Words = hn::Vec<decltype(kU32)>;

HWY_INLINE Words splat_word(uint32_t value) { return hn::Set(kU32, value); }
HWY_INLINE Words code_mask(int bits) { return splat_word(~0U >> (32 - bits)); }

/// Each index must be below `kLanes`.
HWY_INLINE Floats pick(Floats lanes, Ints indices) {
  return hn::TableLookupLanes(lanes, hn::IndicesFromVec(kF32, indices));
}

HWY_INLINE Floats rounded_to_f16(Floats x) {
  if constexpr (kHasF16) {
    const hn::Rebind<hwy::float16_t, decltype(kF32)> f16;
    return hn::PromoteTo(kF32, hn::DemoteTo(f16, x));
  }
  // A sum with 2¹³ times the leading bit has no room for the bits that f16 lacks.
  const Floats size = hn::Abs(x);
  const Floats large = at_least(hn::And(size, splat(kInfinity)), 0x1p-14F) * splat(0x1p13F);
  return copy_sign(choose(size >= splat(65520), splat(kInfinity), size + large - large), x);
}

/// What follows decoding.
struct Scaling {
  Scaling() = default;
  HWY_INLINE Scaling(const ExpandArgs& args, int64_t column) {
    if (!args.scales) return;
    const int first = args.blocks[column];
    const Ints blocks = hn::PromoteTo(kI32, hn::LoadU(kU8, args.blocks + column));
    const auto for_columns = [&](const void* values) __attribute__((always_inline)) {
      return pick(args.scale_dtype == DType::f16 ? load(static_cast<const Half*>(values) + first)
                                                 : load(static_cast<const float*>(values) + first),
                  blocks - splat_int(first));
    };
    scale = for_columns(args.scales);
    if (args.offsets) offset = for_columns(args.offsets);
  }

  Floats scale = splat(1);
  Floats offset = splat(0);
};

struct F32Codes {
  F32Codes() = default;
  F32Codes(const ExpandArgs&, int64_t) {}
  HWY_INLINE Floats operator()(Ints codes) const { return from_bits(codes); }
};

struct F16Codes {
  F16Codes() = default;
  F16Codes(const ExpandArgs&, int64_t) {}
  HWY_INLINE Floats operator()(Ints codes) const {
    uint16_t halves[kLanes];
    hn::StoreU(hn::TruncateTo(kU16, hn::BitCast(kU32, codes)), kU16, halves);
    return load(reinterpret_cast<const Half*>(halves));
  }
};

/// The lowest bits of 2²³ count units, and flipping a code's sign bit adds that bit's weight.
struct IntegerCodes {
  IntegerCodes() = default;
  HWY_INLINE IntegerCodes(const ExpandArgs& args, int64_t)
      : zero(from_bits(bits_of(splat(0x1p23F)) |
                       splat_int(args.dtype == DType::i8 ? 1 << (args.bits - 1) : 0))) {}
  HWY_INLINE Floats operator()(Ints codes) const { return from_bits(codes ^ bits_of(zero)) - zero; }

  Floats zero;
};

/// The tables of a vector of columns.
struct TableInMemory {
  TableInMemory() = default;
  HWY_INLINE TableInMemory(const ExpandArgs& args, int64_t column) {
    const Ints all = hn::LoadU(kI32, args.table_starts + column);
    const Ints least = hn::MinOfLanes(kI32, all);
    entries = args.tables + args.table_shift + hn::GetLane(least);
    starts = all - least;
  }
  HWY_INLINE Floats operator()(Ints codes) const {
    return hn::GatherIndex(kF32, entries, starts | codes);
  }

  const float* entries;
  Ints starts;  ///< Multiples of a table's size.
};

template <int kVectors>
struct TableInRegisters {
  TableInRegisters() = default;
  HWY_INLINE TableInRegisters(const ExpandArgs& args, int64_t column) {
    const TableInMemory table(args, column);
    starts = table.starts;
    PIPPIN_UNROLL for (int i = 0; i < kVectors; ++i) parts[i] = load(table.entries + i * kLanes);
  }
  HWY_INLINE Floats operator()(Ints codes) const { return among<0, kVectors>(starts | codes); }

  template <int kFirst, int kCount>
  HWY_INLINE Floats among(Ints entries) const {
    if constexpr (kCount == 1) {
      return pick(parts[kFirst], kVectors == 1 ? entries : entries & splat_int(kLanes - 1));
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
    } else if constexpr (kCount == 2) {
      return Floats{_mm512_permutex2var_ps(parts[kFirst].raw, entries.raw, parts[kFirst + 1].raw)};
#endif
    } else {
      constexpr int kHalf = kCount / 2;
      return choose(hn::RebindMask(kF32, hn::TestBit(entries, splat_int(kHalf * kLanes))),
                    among<kFirst + kHalf, kHalf>(entries), among<kFirst, kHalf>(entries));
    }
  }

  Floats parts[kVectors];
  Ints starts;
};

/// Calls `body.operator()<Decoder>()` with the fastest decoder that serves each vector of these
/// columns, whose codes must be integers.
template <class Body>
HWY_INLINE void with_decoder(const ExpandArgs& args, int64_t column, int64_t end, Body body) {
  if (!args.tables) return body.template operator()<IntegerCodes>();
  Ints farthest = splat_int(0);
  for (; column < end; column += kLanes)
    farthest = hn::Max(farthest, TableInMemory(args, column).starts);
  const int64_t span = hn::GetLane(hn::MaxOfLanes(kI32, farthest)) + (1 << args.bits);
  // A gather takes longer than four permutes.
  if constexpr (kLanes > 1) {
    if (span <= kLanes) return body.template operator()<TableInRegisters<1>>();
    if (span <= 2 * kLanes) return body.template operator()<TableInRegisters<2>>();
    if (span <= 4 * kLanes) return body.template operator()<TableInRegisters<4>>();
  }
  body.template operator()<TableInMemory>();
}

}  // namespace pippin::cpu::PIPPIN_ISA
