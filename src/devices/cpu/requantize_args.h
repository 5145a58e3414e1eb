#pragma once

#include "devices/cpu/leaves.h"

namespace pippin::cpu {

/// The way from a block of integer sums to a quantised layer's result. The sums are cast to f32, go
/// through the steps while they are in registers, and are cast to `out_dtype`.
struct RequantizeArgs {
  struct Step {
    // clang-format off
    enum class Code : uint8_t {
      add, sub, mul, div, min, max,
      round,
      through_i8, through_u8,  ///< A cast to that type and back.
      add_i8, add_u8,          ///< Adds (operand - zero point) · scale.
    };
    // clang-format on

    Code code;
    Block operand;  ///< If its step is 0, so is its pitch.
    const float* zero_point;
    const float* scale;
  };

  Block sums;
  int64_t rows;
  int64_t columns;  ///< A multiple of `kMaxLanes`.
  const Step* steps;
  int64_t step_count;
  Block out;        ///< May be the sums' own place.
  DType out_dtype;  ///< f32, i8 or u8.
};

}  // namespace pippin::cpu
