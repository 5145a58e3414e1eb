#include "devices/cpu/simd/dot.h"

#include "devices/cpu/simd/finish.h"
#include "devices/cpu/simd/words.h"

namespace pippin::cpu::PIPPIN_ISA {
namespace {

// The register tile. With 32 registers, 6 × 4 accumulators leave room for 4 vectors of weights and
// a broadcast, and need 10 loads for 24 multiply-adds. With 16 registers, it is 6 × 2.
constexpr int kRows = 6;
constexpr int kVectors = kLanes == 16 || PIPPIN_NEON ? 4 : 2;

/// Reduction steps between prefetches: about 24 cycles' work.
constexpr int kUnroll = kVectors == 4 ? 1 : 4;

struct Prefetcher {
  const char* next;
  int64_t stride;
  const void* const* wanted;

  /// Wanted lines go at a quarter of the rate, to leave room for the tile's own misses.
  HWY_INLINE void advance(int64_t k) {
    __builtin_prefetch(next, 0, 2);
    next += stride;
    if ((k & (3 * kUnroll)) == 0 && *wanted) claim(*wanted++);
  }

  static HWY_INLINE void claim(const void* line) {
#if HWY_ARCH_X86
    asm volatile("prefetchw (%0)" : : "r"(line));  // The builtin needs a flag that no level has.
#else
    __builtin_prefetch(line, 1);
#endif
  }
};

constexpr const void* kNoLines = nullptr;

template <int kHeight, int kWidth>
HWY_INLINE void store_integers(const Floats (&sums)[kHeight][kWidth], const DotArgs& args,
                               int64_t row, int64_t column) {
  const int64_t pitch = args.out_pitch;
  int32_t* out = reinterpret_cast<int32_t*>(args.out) + row * pitch + column;
  const int32_t* earlier = args.accumulate ? out : args.starts + column;
  const int64_t earlier_pitch = args.accumulate ? pitch : 0;
  PIPPIN_UNROLL for (int i = 0; i < kHeight; ++i) {
    PIPPIN_UNROLL for (int j = 0; j < kWidth; ++j) {
      const Ints term = hn::LoadU(kI32, earlier + i * earlier_pitch + j * kLanes);
      hn::StoreU(bits_of(sums[i][j]) + term, kI32, out + i * pitch + j * kLanes);
    }
  }
}

template <class Weight, int kHeight, int kWidth>
HWY_NOINLINE void tile(const DotArgs& args, int64_t row, int64_t column, Prefetcher& shared) {
  Prefetcher prefetcher = shared;
  Floats sums[kHeight][kWidth];
  PIPPIN_UNROLL for (auto& line : sums) { PIPPIN_UNROLL for (Floats& sum : line) sum = splat(0); }

  const Weight* weights = static_cast<const Weight*>(args.weights) + column;
  const int64_t pitch = args.weight_pitch;
  const int64_t depth = args.depth;
  const float* rows[kHeight];
  PIPPIN_UNROLL for (int i = 0; i < kHeight; ++i) rows[i] = args.rows[row + i] + args.shift;

  const auto step = [&](int64_t k) __attribute__((always_inline)) {
    Floats w[kWidth];
    PIPPIN_UNROLL for (int j = 0; j < kWidth; ++j) w[j] = load(weights + j * kLanes);
    weights += pitch;
    PIPPIN_UNROLL for (int i = 0; i < kHeight; ++i) {
      const Floats x = load_splat(rows[i] + k);
      PIPPIN_UNROLL for (int j = 0; j < kWidth; ++j) add_products<Weight>(x, w[j], sums[i][j]);
    }
  };
  for (const int64_t* tap = args.taps; tap != args.taps + args.tap_count; ++tap) {
    int64_t k = *tap;
    const int64_t end = k + depth;
    for (; k + kUnroll <= end; k += kUnroll) {
      prefetcher.advance(k);
      PIPPIN_UNROLL for (int i = 0; i < kUnroll; ++i) step(k + i);
    }
    if constexpr (kUnroll > 1) {
      for (; k < end; ++k) step(k);
    }
  }

  if constexpr (kSumsIntegers<Weight>) {
    store_integers(sums, args, row, column);
  } else {
    store_tile(sums, args, row, column);
  }
  shared = prefetcher;
}

/// Picks the tile for `height` rows and `width` vectors.
template <class Weight, int kHeight = kRows, int kWidth = kVectors>
HWY_INLINE void any_tile(int64_t height, int64_t width, const DotArgs& args, int64_t row,
                         int64_t column, Prefetcher& prefetcher) {
  if constexpr (kHeight > 1) {
    if (height < kHeight)
      return any_tile<Weight, kHeight - 1, kWidth>(height, width, args, row, column, prefetcher);
  }
  if constexpr (kWidth > 1) {
    if (width < kWidth)
      return any_tile<Weight, kHeight, kWidth - 1>(kHeight, width, args, row, column, prefetcher);
  }
  tile<Weight, kHeight, kWidth>(args, row, column, prefetcher);
}

template <class Weight>
const void* const* dot(const DotArgs& args) {
  const int64_t vectors = (args.columns + kLanes - 1) / kLanes;
  if constexpr (kLanes == 8 && kVectors == 2) {
    // A lone row waits for memory, which is fastest when a strip is read once and in order.
    if (args.row_count == 1 && vectors == 8) {
      Prefetcher idle{static_cast<const char*>(args.weights), 0, &kNoLines};
      tile<Weight, 1, 8>(args, 0, 0, idle);
      return args.wanted_lines ? args.wanted_lines : &kNoLines;
    }
  }
  int64_t bands = (args.row_count + kRows - 1) / kRows;
  const int64_t fetches =
      bands * ((vectors + kVectors - 1) / kVectors) * args.tap_count * (args.depth / kUnroll);
  const int64_t stride = fetches == 0 ? 0 : (args.upcoming_bytes + fetches - 1) / fetches;
  // With too few rows to fetch every line in time, the hardware does better on its own.
  Prefetcher prefetcher{static_cast<const char*>(stride > 0 ? args.upcoming : args.weights),
                        stride > 64 ? 0 : stride,
                        args.wanted_lines ? args.wanted_lines : &kNoLines};

  // The rows are shared out evenly, since a last tile of one or two would wait on its loads.
  for (int64_t row = 0; bands > 0; --bands) {
    const int64_t height = (args.row_count - row + bands - 1) / bands;
    for (int64_t vector = 0; vector < vectors; vector += kVectors) {
      any_tile<Weight>(height, vectors - vector, args, row, vector * kLanes, prefetcher);
    }
    row += height;
  }
  return prefetcher.wanted;
}

}  // namespace

Dot dot_kernel(DType weights) {
  if (weights == DType::f16) return dot<Half>;
  return weights == DType::bf16 ? dot<BFloat16> : dot<float>;
}

Dot word_dot_kernel(Arithmetic arithmetic) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  if (arithmetic == Arithmetic::bf16 && __builtin_cpu_supports("avx512bf16"))
    return dot<Word<Arithmetic::bf16>>;
  if (arithmetic == Arithmetic::i8 && __builtin_cpu_supports("avx512vnni"))
    return dot<Word<Arithmetic::i8>>;
#endif
  return arithmetic == Arithmetic::i16 ? dot<Word<Arithmetic::i16>> : nullptr;
}

}  // namespace pippin::cpu::PIPPIN_ISA
