#pragma once

#include "devices/cpu/dot_args.h"
#include "devices/cpu/simd/vector.h"

namespace pippin::cpu::PIPPIN_ISA {

/// Finishes a tile of sums as `args` says, and stores it.
template <int kHeight, int kWidth>
HWY_INLINE void store_tile(Floats (&sums)[kHeight][kWidth], const DotArgs& args, int64_t row,
                           int64_t column) {
  // Calls `update(sum, address)` for each vector of the tile and its place in a matrix.
  const auto with = [&](auto* matrix, int64_t pitch, auto update) __attribute__((always_inline)) {
    if (!matrix) return;
    matrix += row * pitch + column;
    PIPPIN_UNROLL for (int i = 0; i < kHeight; ++i) {
      PIPPIN_UNROLL for (int j = 0; j < kWidth; ++j)
          update(sums[i][j], matrix + i * pitch + j * kLanes);
    }
  };
  const auto add = [](Floats& sum, const float* term) { sum = sum + load(term); };

  with(args.accumulate ? args.out : nullptr, args.out_pitch, add);
  const Finish* finish = args.finish;
  if (finish) {
    with(finish->bias, 0, add);
    with(finish->scale, 0, [](Floats& sum, const float* factor) { sum = sum * load(factor); });
    with(finish->residual, finish->residual_pitch, add);
    with(finish->floor, 0,
         [&](Floats& sum, const float*) { sum = maximum(sum, load_splat(finish->floor)); });
    with(finish->ceiling, 0,
         [&](Floats& sum, const float*) { sum = minimum(sum, load_splat(finish->ceiling)); });
  }
  const bool leaves = finish && finish->to;
  with(leaves ? finish->to : args.out, leaves ? finish->to_pitch : args.out_pitch,
       [](Floats& sum, float* to) { store(sum, to); });
}

}  // namespace pippin::cpu::PIPPIN_ISA
