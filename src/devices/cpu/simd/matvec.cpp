// Products that read their weights where they lie, in the order in which they lie.

#include "devices/cpu/simd/matvec.h"

#include "devices/cpu/simd/vector.h"

namespace pippin::cpu::PIPPIN_ISA {
namespace {

constexpr int kRows = kLanes == 16 ? 4 : 2;
constexpr int kColumns = 4;
/// Rows of the weights that are added to the sums at a time. More would share a set of L1.
constexpr int kSteps = 8;

/// Calls `body(at, read)` for each vector of `count` elements. `read` loads no more than there is.
template <class Body>
HWY_INLINE void for_each_vector(int64_t count, Body body) {
  int64_t at = 0;
  for (; at + kLanes <= count; at += kLanes) body(at, [](const auto* from) { return load(from); });
  if (at < count) body(at, [&](const auto* from) { return load_first(count - at, from); });
}

/// Dot products of rows and columns whose elements are both consecutive.
template <class Weight, int kHeight, int kWidth>
HWY_NOINLINE void along_depth(const MatvecArgs& args, int64_t row, int64_t column) {
  Floats sums[kHeight][kWidth];
  PIPPIN_UNROLL for (auto& line : sums) { PIPPIN_UNROLL for (Floats& sum : line) sum = splat(0); }
  const Weight* weights = static_cast<const Weight*>(args.weights) + column * args.column_stride;
  for_each_vector(args.depth, [&](int64_t k, auto read) __attribute__((always_inline)) {
    Floats x[kHeight];
    PIPPIN_UNROLL for (int i = 0; i < kHeight; ++i) x[i] = read(args.rows[row + i] + k);
    PIPPIN_UNROLL for (int j = 0; j < kWidth; ++j) {
      const Floats w = in_register(read(weights + j * args.column_stride + k));
      PIPPIN_UNROLL for (int i = 0; i < kHeight; ++i) sums[i][j] = mul_add(x[i], w, sums[i][j]);
    }
  });
  PIPPIN_UNROLL for (int i = 0; i < kHeight; ++i) {
    float* out = args.out + (row + i) * args.out_pitch + column;
    PIPPIN_UNROLL for (int j = 0; j < kWidth; ++j) out[j] = sum_of(sums[i][j]);
  }
}

template <class Weight, int kWidth>
HWY_INLINE void all_rows_along_depth(const MatvecArgs& args, int64_t column) {
  int64_t row = 0;
  for (; row + kRows <= args.row_count; row += kRows)
    along_depth<Weight, kRows, kWidth>(args, row, column);
  for (; row < args.row_count; ++row) along_depth<Weight, 1, kWidth>(args, row, column);
}

/// Adds `kCount` rows of the weights, from row `k` on, to the sums.
template <class Weight, int kCount>
HWY_NOINLINE void along_columns(const MatvecArgs args, int64_t k) {
  const Weight* weights = static_cast<const Weight*>(args.weights) + k * args.depth_stride;
  for_each_vector(args.columns, [&](int64_t column, auto read) __attribute__((always_inline)) {
    Floats w[kCount];
    PIPPIN_UNROLL for (int i = 0; i < kCount; ++i) {
      w[i] = read(weights + i * args.depth_stride + column);
    }
    for (int64_t row = 0; row < args.row_count; ++row) {
      const float* x = args.rows[row] + k;
      float* out = args.out + row * args.out_pitch + column;
      Floats sum = load(out);
      PIPPIN_UNROLL for (int i = 0; i < kCount; ++i) sum = mul_add(load_splat(x + i), w[i], sum);
      store(sum, out);
    }
  });
}

template <class Weight>
void matvec_of(const MatvecArgs& args) {
  if (args.depth_stride == 1) {
    int64_t column = 0;
    for (; column + kColumns <= args.columns; column += kColumns)
      all_rows_along_depth<Weight, kColumns>(args, column);
    for (; column < args.columns; ++column) all_rows_along_depth<Weight, 1>(args, column);
    return;
  }
  for (int64_t row = 0; row < args.row_count; ++row) {
    for (int64_t column = 0; column < args.columns; column += kLanes)
      store(splat(0), args.out + row * args.out_pitch + column);
  }
  int64_t k = 0;
  for (; k + kSteps <= args.depth; k += kSteps) along_columns<Weight, kSteps>(args, k);
  for (; k < args.depth; ++k) along_columns<Weight, 1>(args, k);
}

}  // namespace

void matvec(const MatvecArgs& args) {
  args.are_f16 ? matvec_of<Half>(args) : matvec_of<float>(args);
}

}  // namespace pippin::cpu::PIPPIN_ISA
