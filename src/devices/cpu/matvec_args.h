#pragma once

#include <cstdint>

namespace pippin::cpu {

/// out[i][j] = Σ over k < depth of rows[i][k] · weights[k · depth_stride + j · column_stride], for
/// weights that are not packed. One of their strides must be 1.
struct MatvecArgs {
  const float* const* rows;
  int64_t row_count;
  int64_t depth;

  const void* weights;
  bool are_f16 = false;  ///< Or else f32.
  int64_t depth_stride;
  int64_t column_stride;
  int64_t columns;

  float* out;  ///< With room for the columns rounded up to `kMaxLanes`.
  int64_t out_pitch;
};

}  // namespace pippin::cpu
