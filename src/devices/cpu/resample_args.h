#pragma once

#include <cstdint>

namespace pippin::cpu {

/// Each row of the result is a weighted sum of `taps` rows of the operand.
struct ResampleArgs {
  const float* in;
  float* out;
  int64_t out_pitch;
  int64_t rows;
  int64_t columns;  ///< They are consecutive.
  int64_t taps;
  const int64_t* offsets;  ///< For each row and tap, where its row of the operand starts.
  const float* weights;    ///< For each row and tap.
};

}  // namespace pippin::cpu
