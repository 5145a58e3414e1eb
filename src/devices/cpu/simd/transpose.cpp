#include "devices/cpu/simd/transpose.h"

#include "devices/cpu/simd/vector.h"

namespace pippin::cpu::PIPPIN_ISA {
namespace {

/// Floats ahead of a square that are fetched in each of its far-apart lines.
constexpr int64_t kAhead = 64;

/// `rows` and `columns` are of the result.
HWY_INLINE void transpose_block(const float* from, int64_t step, float* to, int64_t pitch,
                                int64_t rows, int64_t columns) {
  Floats square[kLanes];
  PIPPIN_UNROLL for (int i = 0; i < kLanes; ++i, from += step) {
    square[i] = i >= columns ? splat(0) : rows == kLanes ? load(from) : load_first(rows, from);
    if (kLanes > 4 && step > pitch) __builtin_prefetch(from + kAhead);
  }
  transpose_vectors(square);
  PIPPIN_UNROLL for (int i = 0; i < kLanes; ++i, to += pitch) {
    if (i >= rows) continue;
    if (kLanes > 4 && step < pitch) __builtin_prefetch(to + kAhead, 1);
    columns == kLanes ? store(square[i], to) : store_first(columns, square[i], to);
  }
}

}  // namespace

void transpose(const LoopArgs& given) {
  const auto mirrored = [](const Block& block) {
    return Block{block.data, block.step, block.pitch};
  };
  const LoopArgs args =
      given.out.step == 1
          ? given
          : LoopArgs{mirrored(given.out), {mirrored(given.in[0])}, given.columns, given.rows};
  const int64_t step = args.in[0].step;
  const int64_t pitch = args.out.pitch;
  // The side whose lines are further apart is the likelier to be in memory, and is walked along
  // them.
  const bool is_along_rows = pitch > step;
  const int64_t outer = is_along_rows ? args.rows : args.columns;
  const int64_t inner = is_along_rows ? args.columns : args.rows;
  for (int64_t i = 0; i < outer; i += kLanes) {
    for (int64_t j = 0; j < inner; j += kLanes) {
      const int64_t row = is_along_rows ? i : j;
      const int64_t column = is_along_rows ? j : i;
      const float* from = static_cast<const float*>(args.in[0].data) + column * step + row;
      float* to = row_of<float>(args.out, row) + column;
      const int64_t rows = HWY_MIN(args.rows - row, kLanes);
      const int64_t columns = HWY_MIN(args.columns - column, kLanes);
      if (rows == kLanes && columns == kLanes) {
        transpose_block(from, step, to, pitch, kLanes, kLanes);
      } else if (kLanes == kMaxLanes &&
                 rows * columns >= 2 * kLanes) {  // Only these have cheap masks.
        transpose_block(from, step, to, pitch, rows, columns);
      } else {
        for (int64_t y = 0; y < rows; ++y) {
          for (int64_t x = 0; x < columns; ++x)
            copy_bytes(to + y * pitch + x, from + x * step + y, sizeof(float));
        }
      }
    }
  }
}

void every_other(const LoopArgs& given) {
  const LoopArgs args = given;
  for (int64_t row = 0; row < args.rows; ++row) {
    const float* from = row_of<float>(args.in[0], row);
    float* to = row_of<float>(args.out, row);
    int64_t column = 0;
#if HWY_TARGET != HWY_SCALAR
    for (; column + kLanes < args.columns; column += kLanes) {
      store(hn::ConcatEven(kF32, load(from + 2 * column + kLanes), load(from + 2 * column)),
            to + column);
    }
    if (kLanes == kMaxLanes && column < args.columns) {
      const int64_t reach =
          2 * (args.columns - column) - 1;  // Nothing past the last element is read.
      const Floats low = load_first(HWY_MIN(reach, kLanes), from + 2 * column);
      const Floats high =
          reach > kLanes ? load_first(reach - kLanes, from + 2 * column + kLanes) : low;
      store_first(args.columns - column, hn::ConcatEven(kF32, high, low), to + column);
      continue;
    }
#endif
    for (; column < args.columns; ++column)
      copy_bytes(to + column, from + 2 * column, sizeof(float));
  }
}

}  // namespace pippin::cpu::PIPPIN_ISA
