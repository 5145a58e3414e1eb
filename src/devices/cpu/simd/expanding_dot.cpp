// A few rows times compressed weights, which are expanded in registers and never stored.

#include "devices/cpu/simd/decoders.h"
#include "devices/cpu/simd/expand.h"

namespace pippin::cpu::PIPPIN_ISA {
namespace {

/// Four vectors of sums hide the latency of one row's multiply-adds.
constexpr int kWidth = 4;
constexpr int kRows = kLanes == 16 ? 4 : 2;
/// In words. A strip is one stream, which the processor's own prefetcher follows too closely.
constexpr int64_t kPrefetchDistance = 512;

/// Whether the scales are f16, and too small for a code less an 8-bit offset to overflow that type.
HWY_INLINE bool has_small_f16_scales(const ExpandArgs& weights, const Scaling (&scalings)[kWidth]) {
  if (weights.scale_dtype != DType::f16) return false;
  Floats total = splat(0);
  PIPPIN_UNROLL for (const Scaling& by : scalings) total = total + hn::Abs(by.scale);
  return hn::AllTrue(kF32, total < splat(128));
}

template <class Decoder, int kHeight>
HWY_NOINLINE void tile(const ExpandArgs& weights, const DotArgs& args, int64_t row,
                       int64_t column) {
  const int64_t pitch = weights.columns;
  const int64_t width = HWY_MIN((pitch - column) / kLanes, kWidth);
  int64_t columns[kWidth];  // A narrow strip repeats its last vector.
  Decoder decoders[kWidth];
  Scaling scalings[kWidth];
  Floats sums[kHeight][kWidth];
  PIPPIN_UNROLL for (int j = 0; j < kWidth; ++j) {
    columns[j] = column + HWY_MIN(j, width - 1) * kLanes;
    decoders[j] = Decoder(weights, columns[j]);
    scalings[j] = Scaling(weights, columns[j]);
    PIPPIN_UNROLL for (auto& line : sums) line[j] = splat(0);
  }
  const float* rows[kHeight];
  PIPPIN_UNROLL for (int i = 0; i < kHeight; ++i) rows[i] = args.rows[row + i] + args.shift;

  const int in_word = 32 / weights.bits;
  const Words mask = code_mask(weights.bits);
  const Words step = splat_word(weights.bits);
  const auto sum_with = [&](auto adjust) __attribute__((always_inline)) {
    const uint32_t* from = weights.words + weights.first_row / in_word * pitch;
    int skipped = static_cast<int>(weights.first_row % in_word);
    for (int64_t k = 0; k < weights.rows; from += pitch, skipped = 0) {
      Words words[kWidth];
      PIPPIN_UNROLL for (int j = 0; j < kWidth; ++j) {
        words[j] = hn::LoadU(kU32, from + columns[j]);
        if (j * kLanes % kMaxLanes == 0) __builtin_prefetch(from + columns[j] + kPrefetchDistance);
      }
      if (HWY_UNLIKELY(skipped > 0)) {
        PIPPIN_UNROLL for (Words& word : words) word = word >> splat_word(skipped * weights.bits);
      }
      for (const int64_t end = HWY_MIN(k + in_word - skipped, weights.rows); k < end; ++k) {
        PIPPIN_UNROLL for (int j = 0; j < kWidth; ++j) {
          const Floats w = adjust(decoders[j](hn::BitCast(kI32, words[j] & mask)), scalings[j]);
          words[j] = words[j] >> step;
          PIPPIN_UNROLL for (int i = 0; i < kHeight; ++i) {
            sums[i][j] = mul_add(load_splat(rows[i] + k), w, sums[i][j]);
          }
        }
      }
    }
  };

  // Unless each weight must be rounded, the scale can wait for the sums.
  if (weights.rounds_difference) {
    sum_with([](Floats w, const Scaling& by) {
      return rounded_to_f16(rounded_to_f16(w - by.offset) * by.scale);
    });
  } else if (std::is_same_v<Decoder, IntegerCodes> && has_small_f16_scales(weights, scalings)) {
    // The product is exact, and a sum with 2¹³ times itself has no room for the bits that f16
    // lacks.
    sum_with([](Floats code, const Scaling& by) {
      const Floats whole = code - by.offset;
      const Floats large = whole * (by.scale * splat(0x1p13F));
      return mul_add(whole, by.scale, large) - large;
    });
  } else if (weights.rounds_result) {
    sum_with(
        [](Floats w, const Scaling& by) { return rounded_to_f16((w - by.offset) * by.scale); });
  } else if (weights.offsets) {
    sum_with([](Floats w, const Scaling& by) { return w - by.offset; });
  } else {
    sum_with([](Floats w, const Scaling&) { return w; });
  }
  PIPPIN_UNROLL for (int j = 0; j < kWidth; ++j) {
    if (j == width) break;
    const Floats scale = weights.rounds_result ? splat(1) : scalings[j].scale;
    PIPPIN_UNROLL for (int i = 0; i < kHeight; ++i) {
      float* out = args.out + (row + i) * args.out_pitch + columns[j];
      store(mul_add(sums[i][j], scale, args.accumulate ? load(out) : splat(0)), out);
    }
  }
}

/// Takes the rows from `row` on, as many at a time as there are, up to `kHeight`.
template <class Decoder, int kHeight = kRows>
HWY_INLINE void tiles(const ExpandArgs& weights, const DotArgs& args, int64_t row, int64_t column) {
  for (; row + kHeight <= args.row_count; row += kHeight)
    tile<Decoder, kHeight>(weights, args, row, column);
  if constexpr (kHeight > 1) tiles<Decoder, kHeight / 2>(weights, args, row, column);
}

}  // namespace

void expanding_dot(const ExpandArgs& weights, const DotArgs& args) {
  for (int64_t column = 0; column < weights.columns; column += kWidth * kLanes) {
    with_decoder(weights, column, HWY_MIN(column + kWidth * kLanes, weights.columns),
                 [&]<class Decoder> { tiles<Decoder>(weights, args, 0, column); });
  }
}

}  // namespace pippin::cpu::PIPPIN_ISA
