#include "devices/cpu/simd/depthwise.h"

#include "devices/cpu/simd/finish.h"

namespace pippin::cpu::PIPPIN_ISA {
namespace {

// Each multiply-add needs a load of its own, so a tile only has to hide their latency.
constexpr int kRows = 4;
constexpr int kVectors = 2;

/// If `kIsTail`, it is one vector wide, and the columns end within that.
template <class Weight, int kHeight, int kWidth, bool kIsTail>
HWY_INLINE void tile(const DotArgs& args, int64_t row, int64_t column) {
  Floats sums[kHeight][kWidth];
  PIPPIN_UNROLL for (auto& line : sums) { PIPPIN_UNROLL for (Floats& sum : line) sum = splat(0); }
  const float* rows[kHeight];
  PIPPIN_UNROLL for (int i = 0; i < kHeight; ++i) rows[i] =
      args.rows[row + i] + args.shift + column;

  const Weight* weights = static_cast<const Weight*>(args.weights) + column;
  for (int64_t t = 0; t < args.tap_count; ++t, weights += args.weight_pitch) {
    PIPPIN_UNROLL for (int j = 0; j < kWidth; ++j) {
      const Floats w = load(weights + j * kLanes);
      PIPPIN_UNROLL for (int i = 0; i < kHeight; ++i) {
        const float* x = rows[i] + args.taps[t] + j * kLanes;
        sums[i][j] =
            mul_add(kIsTail ? load_first(args.columns - column, x) : load(x), w, sums[i][j]);
      }
    }
  }
  store_tile(sums, args, row, column);
}

template <class Weight, int kHeight>
HWY_INLINE void band(const DotArgs& args, int64_t row) {
  int64_t column = 0;
  for (; column + kVectors * kLanes <= args.columns; column += kVectors * kLanes) {
    tile<Weight, kHeight, kVectors, false>(args, row, column);
  }
  if (column + kLanes <= args.columns) {
    tile<Weight, kHeight, 1, false>(args, row, column);
    column += kLanes;
  }
  if (column < args.columns) tile<Weight, kHeight, 1, true>(args, row, column);
}

template <class Weight>
const void* const* depthwise(const DotArgs& given) {
  const DotArgs args = given;
  int64_t row = 0;
  for (; row + kRows <= args.row_count; row += kRows) band<Weight, kRows>(args, row);
  for (; row < args.row_count; ++row) band<Weight, 1>(args, row);
  return args.wanted_lines;
}

}  // namespace

Dot depthwise_kernel(DType weights) {
  if (weights == DType::f16) return depthwise<Half>;
  return weights == DType::bf16 ? depthwise<BFloat16> : depthwise<float>;
}

}  // namespace pippin::cpu::PIPPIN_ISA
