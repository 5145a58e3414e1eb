#include "devices/cpu/simd/finish.h"

namespace pippin::cpu::PIPPIN_ISA {

void finish_ragged(const Finish& given, float* sums, int64_t pitch, int64_t row, int64_t column,
                   int64_t rows, int64_t columns) {
  const Finish finish = given;
  for (int64_t j = 0; j < columns; j += kLanes) {
    const int64_t count = HWY_MIN(columns - j, kLanes);
    const Floats bias = finish.bias ? load_first(count, finish.bias + column + j) : splat(-0.0F);
    const Floats scale = finish.scale ? load_first(count, finish.scale + column + j) : splat(1);
    const Floats shift = finish.shift ? load_first(count, finish.shift + column + j) : splat(-0.0F);
    for (int64_t i = 0; i < rows; ++i) {
      const auto in = [&](auto* matrix, int64_t step) {
        return matrix + (row + i) * step + column + j;
      };
      float* stored = sums + i * pitch + j;
      Floats sum = (load(stored) + bias) * scale + shift;
      if (finish.residual)
        sum = sum + load_first(count, in(finish.residual, finish.residual_pitch));
      if (finish.floor) sum = at_least(sum, *finish.floor);
      if (finish.ceiling) sum = at_most(sum, *finish.ceiling);
      store_first(count, sum, finish.to ? in(finish.to, finish.to_pitch) : stored);
    }
  }
}

}  // namespace pippin::cpu::PIPPIN_ISA
