#pragma once

// The leaf kernels: the only code that is compiled once for each instruction set. None of them
// allocates, throws or knows about threads, and each gives an element the same bits wherever in a
// block it lies.

#include <cstdint>
#include <span>
#include <string_view>

#include "ir/scalar.h"
#include "ops/reductions.h"

namespace pippin::cpu {

/// Elements in rows and columns. `pitch` and `step` count elements, and 0 repeats one.
struct Block {
  void* data;
  int64_t pitch;
  int64_t step;
};

/// Unless a loop says otherwise, the result's step is 1 and each operand's is 1 or 0, not all 0.
struct LoopArgs {
  Block out;
  Block in[3];  // NOLINT(modernize-avoid-c-arrays): leaves keep clear of library code.
  int64_t rows;
  int64_t columns;
};
using Loop = void (*)(const LoopArgs&);

/// No vector is wider than this many floats.
inline constexpr int64_t kMaxLanes = 16;

/// What becomes of finished sums: (sum + bias[j]) · scale[j] + residual[i][j], held above the floor
/// and then below the ceiling. Any part may be null. The columns must be a multiple of `kMaxLanes`.
struct Finish {
  const float* bias;
  const float* scale;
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
  const Finish* finish = nullptr;

  /// Memory that the next call needs, to be fetched a little at a time during this one.
  const void* upcoming = nullptr;
  int64_t upcoming_bytes = 0;
  /// A null-terminated list of cache lines that are soon to be written or read. Most are in another
  /// core's cache or in memory, and claiming them meanwhile hides that wait. May be null.
  const void* const* wanted_lines = nullptr;
};
/// Returns the rest of `wanted_lines`, which there was no time for.
using Dot = const void* const* (*)(const DotArgs&);

/// Rows of a strip of compressed weights, to be expanded as `Dequantize` says. They share their
/// tables and scales. Whatever has an entry for each column or panel has `columns` for its pitch.
struct ExpandArgs {
  static constexpr int64_t kRowsPerStart = 64;
  static constexpr int sparse_width(int bits) {
    return bits == 3 ? 4 : bits > 4 && bits < 8 ? 8 : bits;
  }

  int64_t first_row;
  int64_t rows;     ///< At least one.
  int64_t columns;  ///< Whole panels, of `kMaxLanes` each.
  float* out;

  DType dtype;  ///< Of the codes: i8 or u8 for integers of any width, f16 or f32.
  int bits;
  /// Without masks, a matrix in which each word has the codes of `32 / bits` rows of one column.
  /// With them, a stream for each panel, in row-major order, of codes of `sparse_width` bits.
  const uint32_t* words;
  const uint16_t* masks;  ///< For each row and panel, the columns that have a code. May be null.
  const int64_t* starts;  ///< For every `kRowsPerStart` rows and each panel, the codes before them.

  /// Column j looks its codes up from `tables[table_starts[j] + table_shift]` on. May be null.
  const float* tables;
  const int32_t* table_starts;
  int32_t table_shift;

  /// Column j takes entry `blocks[j]` of each, which is the last column's or the next. Both may be
  /// null.
  const void* scales;
  const void* offsets;
  const uint8_t* blocks;
  DType scale_dtype;       ///< f16 or f32, for the offsets too.
  bool rounds_difference;  ///< To f16, as the next.
  bool rounds_result;
};

/// One block of keys in a running softmax. Each row of scores becomes exp(scale · score + bias -
/// peak), and the row's peak, total and partial result are brought up to date.
struct SoftmaxArgs {
  float* scores;  ///< With room for the columns rounded up to `kMaxLanes`.
  int64_t pitch;
  int64_t rows;
  int64_t columns;
  float scale;
  Block bias;  ///< Its data may be null.

  bool is_first;  ///< If so, the state below is only written.
  float* peaks;
  float* totals;
  float* results;
  int64_t result_pitch;  ///< A multiple of `kMaxLanes`.
};

struct ChainArgs;

/// A lookup returns null where the instruction set has nothing better than the plain code of
/// `loops.h`.
struct KernelSet {
  std::string_view name;
  Loop (*apply)(Fn fn, DType dtype);
  Loop (*cast)(DType from, DType to);
  /// Rounds f32 to a narrow float and widens it again.
  Loop (*mark)(DType as);
  /// Any of its operands' steps may be 0.
  Loop (*select)(DType dtype);
  /// Folds each row, whose step is 1, into one element.
  Loop (*reduce)(Reduction kind, DType dtype);
  void (*chain)(const ChainArgs&);
  /// Copies 4-byte elements from an operand whose pitch is 1 and whose step is anything.
  Loop transpose;
  Dot (*dot)(DType weights);
  /// With a depth of 1, and each column reading an element of its own: rows[i][shift + taps[t] +
  /// j].
  Dot (*depthwise)(DType weights);
  /// It may read four vectors beyond the last code, table or scale.
  void (*expand)(const ExpandArgs&);
  void (*softmax)(const SoftmaxArgs&);
  /// Winograd's transforms: from a patch of 6 × 6 pixels to 36 points, `spacing` floats apart, and
  /// from 36 points to 4 × 4 pixels. Channels are rounded up to whole vectors.
  void (*winograd_spread)(const float* const* pixels, int64_t channels, float* points,
                          int64_t spacing);
  void (*winograd_collect)(const float* points, int64_t spacing, int64_t channels,
                           float* const* pixels);
};

/// The sets that this processor can run, from the plainest to the fastest.
std::span<const KernelSet* const> available_kernels();

/// The fastest of them that PIPPIN_ISA allows.
const KernelSet& best_kernels();

}  // namespace pippin::cpu
