// Expands compressed weights, one vector of columns at a time, so that its table and its scales
// stay in registers all the way down.

#include "devices/cpu/simd/expand.h"

#include "devices/cpu/simd/decoders.h"

namespace pippin::cpu::PIPPIN_ISA {
namespace {

/// From codes to the weights that they stand for.
template <class Decoder>
class Expansion {
 public:
  Expansion(const ExpandArgs& args, int64_t column)
      : decode_(args, column),
        by_(args, column),
        is_scaled_(args.scales != nullptr),
        rounds_difference_(args.rounds_difference),
        rounds_result_(args.rounds_result) {}

  HWY_INLINE Floats operator()(Words codes) const {
    Floats x = decode_(hn::BitCast(kI32, codes));
    if (is_scaled_)
      x = (rounds_difference_ ? rounded_to_f16(x - by_.offset) : x - by_.offset) * by_.scale;
    return rounds_result_ ? rounded_to_f16(x) : x;
  }

 private:
  Decoder decode_;
  Scaling by_;
  bool is_scaled_;
  bool rounds_difference_;
  bool rounds_result_;
};

template <class Decoder>
HWY_NOINLINE void expand_dense(const ExpandArgs& args, int64_t column) {
  const Expansion<Decoder> expansion(args, column);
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
      store(expansion(word & mask), to);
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

template <class Decoder>
HWY_NOINLINE void expand_sparse(const ExpandArgs& args, int64_t column) {
  const Expansion<Decoder> expansion(args, column);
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
                             expansion(codes)),
          to);
  }
}

}  // namespace

void expand(const ExpandArgs& args) {
  for (int64_t column = 0; column < args.columns; column += kLanes) {
    const auto expand_with = [&]<class Decoder> {
      args.masks ? expand_sparse<Decoder>(args, column) : expand_dense<Decoder>(args, column);
    };
    if (args.dtype == DType::f32) {
      expand_with.operator()<F32Codes>();
    } else if (args.dtype == DType::f16) {
      expand_with.operator()<F16Codes>();
    } else {
      with_decoder(args, column, column + kLanes, expand_with);
    }
  }
}

}  // namespace pippin::cpu::PIPPIN_ISA
