// Expands compressed weights, one vector of columns at a time, so that its table and its scales
// stay in registers all the way down.

#include "devices/cpu/simd/expand.h"

#include "devices/cpu/simd/vector.h"

namespace pippin::cpu::PIPPIN_ISA {
namespace {

using Words = hn::Vec<decltype(kU32)>;

HWY_INLINE Words splat_word(uint32_t value) { return hn::Set(kU32, value); }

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

/// What follows decoding: the offset, the scale and the roundings.
class Scaling {
 public:
  Scaling(const ExpandArgs& args, int64_t column)
      : is_scaled_(args.scales != nullptr),
        rounds_difference_(args.rounds_difference),
        rounds_result_(args.rounds_result),
        scale_(for_columns(args, args.scales, column)),
        offset_(for_columns(args, args.offsets, column)) {}

  HWY_INLINE Floats operator()(Floats x) const {
    if (is_scaled_) x = (rounds_difference_ ? rounded_to_f16(x - offset_) : x - offset_) * scale_;
    return rounds_result_ ? rounded_to_f16(x) : x;
  }

 private:
  static Floats for_columns(const ExpandArgs& args, const void* values, int64_t column) {
    if (!values) return splat(0);
    const int first = args.blocks[column];
    const Ints blocks = hn::PromoteTo(kI32, hn::LoadU(kU8, args.blocks + column));
    return pick(args.scale_dtype == DType::f16 ? load(static_cast<const Half*>(values) + first)
                                               : load(static_cast<const float*>(values) + first),
                blocks - splat_int(first));
  }

  bool is_scaled_;
  bool rounds_difference_;
  bool rounds_result_;
  Floats scale_;
  Floats offset_;
};

HWY_INLINE Words code_mask(int bits) { return splat_word(~0U >> (32 - bits)); }

template <class Decode>
HWY_NOINLINE void expand_dense(const ExpandArgs& args, int64_t column, Decode decode) {
  const Scaling scaling(args, column);
  const int64_t pitch = args.columns;
  const int in_word = 32 / args.bits;
  const Words mask = code_mask(args.bits);
  const Words step = splat_word(args.bits % 32);
  const uint32_t* from = args.words + args.first_row / in_word * pitch + column;
  float* to = args.out + column;
  int skipped = static_cast<int>(args.first_row % in_word);
  Words word = hn::LoadU(kU32, from) >> splat_word(skipped * args.bits);
  for (int64_t left = args.rows;; word = hn::LoadU(kU32, from += pitch), skipped = 0) {
    const int64_t count = left < in_word - skipped ? left : in_word - skipped;
    for (int64_t i = 0; i < count; ++i, to += pitch, word = word >> step) {
      store(scaling(decode(hn::BitCast(kI32, word & mask))), to);
    }
    if ((left -= count) == 0) return;
  }
}

/// For each lane that `kept` has a bit for, how many such lanes come before it.
HWY_INLINE Words ranks_in(uint32_t kept, [[maybe_unused]] Words lane_bits) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  // On Zen 4, the form that zeroes the other lanes waits for the old value of its result.
  const Words lanes = hn::Iota(kU32, 0);
  return Words{_mm512_mask_expand_epi32(lanes.raw, static_cast<__mmask16>(kept), lanes.raw)};
#else
  return hn::PopulationCount(splat_word(kept) & (lane_bits - splat_word(1)));
#endif
}

template <class Decode>
HWY_NOINLINE void expand_sparse(const ExpandArgs& args, int64_t column, Decode decode) {
  const Scaling scaling(args, column);
  const int64_t pitch = args.columns;
  const int64_t panels = pitch / kMaxLanes;
  const int64_t first_lane = column % kMaxLanes;
  const int log_width = __builtin_ctz(ExpandArgs::sparse_width(args.bits));
  const Words mask = code_mask(args.bits);
  const Words lane_bits = splat_word(1) << hn::Iota(kU32, 0);
  const uint32_t* words = args.words;
  const uint16_t* masks = args.masks + column / kMaxLanes;
  float* to = args.out + column;

  int64_t row = args.first_row / ExpandArgs::kRowsPerStart * ExpandArgs::kRowsPerStart;
  int64_t position = args.starts[row / ExpandArgs::kRowsPerStart * panels + column / kMaxLanes];
  for (; row < args.first_row; ++row) position += __builtin_popcount(masks[row * panels]);
  for (const int64_t end = row + args.rows; row < end; ++row, to += pitch) {
    const uint32_t panel = masks[row * panels];
    const uint32_t kept = panel >> first_lane;
    const int64_t bit = (position + __builtin_popcount(panel ^ (kept << first_lane))) << log_width;
    position += __builtin_popcount(panel);

    const Words places = splat_word(static_cast<uint32_t>(bit & 31)) +
                         hn::ShiftLeftSame(ranks_in(kept, lane_bits), log_width);
    const Floats holders = pick(hn::BitCast(kF32, hn::LoadU(kU32, words + (bit >> 5))),
                                hn::BitCast(kI32, hn::ShiftRight<5>(places)));
    const Words codes = (hn::BitCast(kU32, holders) >> (places & splat_word(31))) & mask;
    store(hn::IfThenElseZero(hn::RebindMask(kF32, hn::TestBit(splat_word(kept), lane_bits)),
                             scaling(decode(hn::BitCast(kI32, codes)))),
          to);
  }
}

template <class Decode>
HWY_INLINE void expand_with(const ExpandArgs& args, int64_t column, Decode decode) {
  args.masks ? expand_sparse(args, column, decode) : expand_dense(args, column, decode);
}

template <int kVectors>
struct TableInRegisters {
  TableInRegisters(const float* table, Ints lane_starts) : starts(lane_starts) {
    PIPPIN_UNROLL for (int i = 0; i < kVectors; ++i) parts[i] = load(table + i * kLanes);
  }

  HWY_INLINE Floats operator()(Ints codes) const {
    const Ints entries = starts + codes;
    const Ints lanes = kVectors == 1 ? entries : entries & splat_int(kLanes - 1);
    Floats x = pick(parts[0], lanes);
    PIPPIN_UNROLL for (int i = 1; i < kVectors; ++i) {
      const Mask is_beyond = hn::RebindMask(kF32, entries > splat_int(i * kLanes - 1));
      x = choose(is_beyond, pick(parts[i], lanes), x);
    }
    return x;
  }

  Floats parts[kVectors];
  Ints starts;
};

void expand_by_table(const ExpandArgs& args, int64_t column) {
  const Ints starts = hn::LoadU(kI32, args.table_starts + column) + splat_int(args.table_shift);
  const Ints least = hn::MinOfLanes(kI32, starts);
  const Ints within = starts - least;
  const float* table = args.tables + hn::GetLane(least);
  const int64_t span = hn::GetLane(hn::MaxOfLanes(kI32, within)) + (1 << args.bits);
  // A gather takes longer than four permutes.
  if (span <= kLanes) return expand_with(args, column, TableInRegisters<1>(table, within));
  if (span <= 2 * kLanes) return expand_with(args, column, TableInRegisters<2>(table, within));
  if (span <= 4 * kLanes) return expand_with(args, column, TableInRegisters<4>(table, within));
  expand_with(args, column,
              [=](Ints codes) { return hn::GatherIndex(kF32, table, within + codes); });
}

HWY_INLINE Floats from_f16_bits(Ints codes) {
  uint16_t halves[kLanes];
  hn::StoreU(hn::TruncateTo(kU16, hn::BitCast(kU32, codes)), kU16, halves);
  return load(reinterpret_cast<const Half*>(halves));
}

}  // namespace

void expand(const ExpandArgs& args) {
  for (int64_t column = 0; column < args.columns; column += kLanes) {
    if (args.tables) {
      expand_by_table(args, column);
    } else if (args.dtype == DType::f32) {
      expand_with(args, column, [](Ints codes) { return from_bits(codes); });
    } else if (args.dtype == DType::f16) {
      expand_with(args, column, [](Ints codes) { return from_f16_bits(codes); });
    } else {
      // The lowest bits of 2²³ count units, and flipping a code's sign bit adds that bit's weight.
      const Floats zero = splat(0x1p23F + (args.dtype == DType::i8 ? 1 << (args.bits - 1) : 0));
      expand_with(args, column,
                  [=](Ints codes) { return from_bits(codes ^ bits_of(zero)) - zero; });
    }
  }
}

}  // namespace pippin::cpu::PIPPIN_ISA
