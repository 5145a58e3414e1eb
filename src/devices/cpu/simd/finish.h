#pragma once

// The end of every register tile. `args` has the members of `DotArgs` that describe the result.

#include "devices/cpu/dot_args.h"
#include "devices/cpu/simd/vector.h"

namespace pippin::cpu::PIPPIN_ISA {

/// Finishes some stored sums whose last vector is not whole. `sums` is at `row` and `column`.
void finish_ragged(const Finish& finish, float* sums, int64_t pitch, int64_t row, int64_t column,
                   int64_t rows, int64_t columns);

/// Finishes a tile of sums as `args` says, and stores it.
template <int kHeight, int kWidth>
HWY_INLINE void store_tile(Floats (&sums)[kHeight][kWidth], const auto& args, int64_t row,
                           int64_t column) {
  const auto each = [&](auto update) __attribute__((always_inline)) {
    PIPPIN_UNROLL for (int i = 0; i < kHeight; ++i) {
      PIPPIN_UNROLL for (int j = 0; j < kWidth; ++j) update(sums[i][j], i, j);
    }
  };
  // Calls `update(sum, address)` for each vector of the tile and its place in a matrix.
  const auto with = [&](auto* matrix, int64_t pitch, auto update) __attribute__((always_inline)) {
    if (!matrix) return;
    matrix += row * pitch + column;
    each([&](Floats& sum, int i, int j) { update(sum, matrix + i * pitch + j * kLanes); });
  };
  const auto add = [](Floats& sum, const float* term) { sum = sum + load(term); };

  with(args.accumulate ? args.out : nullptr, args.out_pitch, add);
  const bool is_whole = column + kWidth * kLanes <= args.columns;
  const Finish* finish = is_whole ? args.finish : nullptr;
  if (finish) {
    with(finish->bias, 0, add);
    with(finish->scale, 0, [](Floats& sum, const float* factor) { sum = sum * load(factor); });
    with(finish->shift, 0, add);
    with(finish->residual, finish->residual_pitch, add);
    if (finish->floor) each([&](Floats& sum, int, int) { sum = at_least(sum, *finish->floor); });
    if (finish->ceiling) each([&](Floats& sum, int, int) { sum = at_most(sum, *finish->ceiling); });
  }
  const bool leaves = finish && finish->to;
  with(leaves ? finish->to : args.out, leaves ? finish->to_pitch : args.out_pitch,
       [](Floats& sum, float* to) { store(sum, to); });
  if (!is_whole && args.finish) {
    finish_ragged(*args.finish, args.out + row * args.out_pitch + column, args.out_pitch, row,
                  column, kHeight, args.columns - column);
  }
}

}  // namespace pippin::cpu::PIPPIN_ISA
