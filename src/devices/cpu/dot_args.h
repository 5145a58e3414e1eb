#pragma once

// The arguments of the register tiles.

#include <cstdint>

namespace pippin::cpu {

/// What a tile multiplies. Its element is always a word of 32 bits. A word of narrow factors holds
/// neighbours along the depth, whose products one step adds up.
enum class Arithmetic : uint8_t {
  f32,
  bf16,    ///< Summed in f32.
  blocks,  ///< For ggml's block types, which have a tile of their own: see `block_args.h`.
  i16,     ///< Summed in i32, as is the next.
  i8,      ///< Signed weights, times unsigned rows.
};

constexpr bool is_integer(Arithmetic arithmetic) { return arithmetic >= Arithmetic::i16; }
constexpr int64_t factors_per_word(Arithmetic arithmetic) {
  return arithmetic == Arithmetic::f32                                      ? 1
         : arithmetic == Arithmetic::i8 || arithmetic == Arithmetic::blocks ? 4
                                                                            : 2;
}

/// What becomes of finished sums: (sum + bias[j]) · scale[j] + shift[j] + residual[i][j], held
/// above the floor and then below the ceiling. Any part may be null. Neither bound may be NaN, and
/// a zero on its bound keeps its own sign.
struct Finish {
  const float* bias;
  const float* scale;
  const float* shift;
  const float* residual;
  int64_t residual_pitch;
  const float* floor;
  const float* ceiling;
  float* to;  ///< If null, they stay where the sums are.
  int64_t to_pitch;
};

/// out[i][j] = Σ over taps t and k < depth of rows[i][shift + taps[t] + k] · weights[t·depth +
/// k][j]. Matmul has one tap. A conv has one for each place in its window, which spares it im2col.
struct DotArgs {
  const float* const* rows;
  int64_t row_count;
  int64_t shift = 0;
  const int64_t* taps;
  int64_t tap_count;
  int64_t depth;

  /// Both the weights and the result have room for the columns rounded up to `kMaxLanes`.
  const void* weights;
  int64_t weight_pitch;
  int64_t columns;
  float* out;
  int64_t out_pitch;
  bool accumulate;
  const Finish* finish = nullptr;  ///< For sums in f32.
  /// For sums in i32, which `out` then holds: what each column starts from, unless they accumulate.
  const int32_t* starts = nullptr;

  /// Memory that the next call needs, to be fetched a little at a time during this one.
  const void* upcoming = nullptr;
  int64_t upcoming_bytes = 0;
  /// A null-terminated list of cache lines that are soon to be written or read. Most are in another
  /// core's cache or in memory, and claiming them meanwhile hides that wait. May be null.
  const void* const* wanted_lines = nullptr;
};
/// Returns the rest of `wanted_lines`, which there was no time for.
using Dot = const void* const* (*)(const DotArgs&);

}  // namespace pippin::cpu
