// Rows times weights, both as runs of 16-bit integers, which multiply twice as fast as floats. A
// run of a strip stays in L1 while all the rows pass under it.

#include "devices/cpu/simd/short_blocks.h"

#include "devices/cpu/simd/words.h"

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2

namespace pippin::cpu::PIPPIN_ISA {
namespace {

constexpr int64_t kRunWords = ShortRun::kLength / 2;
constexpr int64_t kLineBytes = 64;
constexpr int kVectorsInStrip = BlockFormat::kColumns / kLanes;
constexpr int kTallest = 6;
constexpr int kMostSums = kLanes == 16 ? 24 : 12;

/// The least power of two by which a run's codes fit. It is infinite if the run is not finite.
float scale_of(const float* run, int64_t count) {
  Ints largest = bits_of(splat(0x1p-100F));  // As an integer, a NaN is the largest magnitude.
  Floats squares[2] = {splat(0), splat(0)};
  for (int64_t i = 0; i < count; i += 2 * kLanes) {
    PIPPIN_UNROLL for (int half = 0; half < 2; ++half) {
      const Floats x = load(run + i + half * kLanes);
      largest = hn::Max(largest, bits_of(hn::Abs(x)));
      squares[half] = mul_add(x, x, squares[half]);
    }
  }
  const float peak = hn::GetLane(from_bits(hn::MaxOfLanes(kI32, largest)));
  if (!(peak <= __FLT_MAX__)) return kInfinity;
  // Beyond these the squares are out of range, but the norm is never 12 times the peak.
  const bool is_moderate = peak > 0x1p-50F && peak < 0x1p50F;
  const float by_norm =
      is_moderate ? __builtin_sqrtf(sum_of(squares[0] + squares[1])) * (1.0F / ShortRun::kMaxNorm)
                  : peak * (12.0F / ShortRun::kMaxNorm);
  const auto least = __builtin_bit_cast(uint32_t, HWY_MAX(by_norm, peak * (1.0F / 32767)));
  return __builtin_bit_cast(float, (least + 0x7f'ffff) & 0x7f80'0000);
}

HWY_INLINE void add_pairs(Floats x, Floats weights, Floats& sums) {
#if HWY_TARGET <= HWY_AVX3
  asm("vpdpwssd %2, %1, %0" : "+v"(sums.raw) : "v"(x.raw), "v"(weights.raw));
#else
  add_products<Word<Arithmetic::i16> >(x, weights, sums);
#endif
}

/// One run of a strip and of the rows.
struct Pass {
  const DotArgs& args;
  const uint8_t* head;
  int64_t shift;  // Into each row.
  int64_t steps;
  /// The next run is fetched a line at a time, or not at all if the stride is 0.
  const uint8_t* upcoming;
  int64_t stride;
};

template <int kHeight, int kWidth>
HWY_NOINLINE void short_tile(Pass& pass, int64_t row, int64_t column) {
  const float* rows[kHeight];
  Floats sums[kHeight][kWidth];
  PIPPIN_UNROLL for (int i = 0; i < kHeight; ++i) {
    rows[i] = pass.args.rows[row + i] + pass.shift + 1;
    PIPPIN_UNROLL for (Floats& sum : sums[i]) sum = splat(0);
  }
  const auto* scales = reinterpret_cast<const BFloat16*>(pass.head) + column;
  const float* words = reinterpret_cast<const float*>(pass.head + ShortRun::kHeadBytes) + column;
  const uint8_t* upcoming = pass.upcoming;
  constexpr int kUnrolled = 4;
  for (int64_t step = 0, steps = pass.steps, stride = pass.stride; step < steps;
       step += kUnrolled) {
    __builtin_prefetch(upcoming, 0, 2);
    upcoming += stride;
    PIPPIN_UNROLL for (int k = 0; k < kUnrolled; ++k, words += BlockFormat::kColumns) {
      Floats w[kWidth];
      PIPPIN_UNROLL for (int j = 0; j < kWidth; ++j) w[j] = load(words + j * kLanes);
      PIPPIN_UNROLL for (int i = 0; i < kHeight; ++i) {
        const Floats x = load_splat(rows[i] + step + k);
        PIPPIN_UNROLL for (int j = 0; j < kWidth; ++j) add_pairs(x, w[j], sums[i][j]);
      }
    }
  }
  pass.upcoming = upcoming;
  const bool is_first = pass.shift == 0;
  float* out = pass.args.out + row * BlockFormat::kColumns + column;
  PIPPIN_UNROLL for (int j = 0; j < kWidth; ++j) {
    const Floats scale = load(scales + j * kLanes);
    PIPPIN_UNROLL for (int i = 0; i < kHeight; ++i) {
      float* to = out + i * BlockFormat::kColumns + j * kLanes;
      const Floats term = hn::ConvertTo(kF32, bits_of(sums[i][j])) * scale;
      store(mul_add(term, load_splat(rows[i] - 1), is_first ? splat(0) : load(to)), to);
    }
  }
}

/// Takes the rows from `row` on, as many at a time as there are, up to `kHeight`.
template <int kHeight = kTallest>
HWY_INLINE void short_tiles(Pass& pass, int64_t row = 0) {
  constexpr int kWidth = HWY_MIN(kMostSums / kHeight >= 8   ? 8
                                 : kMostSums / kHeight >= 4 ? 4
                                                            : 2,
                                 kVectorsInStrip);
  const DotArgs& args = pass.args;
  for (; row + kHeight <= args.row_count; row += kHeight) {
    for (int64_t next = row + kHeight; next < HWY_MIN(row + 2 * kHeight, args.row_count); ++next) {
      const auto* run = reinterpret_cast<const uint8_t*>(args.rows[next] + pass.shift);
      PIPPIN_UNROLL for (int64_t at = 0; at <= 4 * kRunWords; at += kLineBytes)
          __builtin_prefetch(run + at);
    }
    for (int64_t vector = 0; vector < kVectorsInStrip; vector += kWidth)
      short_tile<kHeight, kWidth>(pass, row, vector * kLanes);
  }
  if constexpr (kHeight > 1) short_tiles<kHeight == 6 ? 4 : kHeight / 2>(pass, row);
}

}  // namespace

void round_to_shorts(const float* row, int64_t count, float* to) {
  constexpr hn::Rebind<int16_t, decltype(kF32)> kI16;
  for (int64_t first = 0; first < count; first += ShortRun::kLength, to += 1 + kRunWords) {
    const int64_t length = HWY_MIN(ShortRun::kLength, count - first);
    const Floats inverse = splat(1 / (*to = scale_of(row + first, length)));
    for (int64_t i = 0; i < length; i += kLanes) {
      const Ints codes = hn::NearestInt(load(row + first + i) * inverse);
      hn::StoreU(hn::DemoteTo(kI16, codes), kI16, reinterpret_cast<int16_t*>(to + 1) + i);
    }
  }
}

void dot_of_shorts(const DotArgs& args) {
  // With too few rows to fetch every line in time, the hardware does better on its own.
  const int64_t tiles = args.row_count / kTallest * (kVectorsInStrip * kTallest / kMostSums);
  const int64_t stride = tiles < 16 ? 0 : (4 * BlockFormat::kRowBytes + tiles - 1) / tiles;
  const auto* head = static_cast<const uint8_t*>(args.weights);
  for (int64_t shift = 0; shift < args.depth; shift += 1 + kRunWords) {
    const int64_t steps = HWY_MIN(kRunWords, args.depth - shift - 1);
    const uint8_t* next = head + ShortRun::kHeadBytes + steps * BlockFormat::kRowBytes;
    Pass pass{args, head, shift, steps, next, stride};
    short_tiles(pass);
    head = next;
  }
}

}  // namespace pippin::cpu::PIPPIN_ISA

#endif
