#pragma once

// The arguments of the leaf kernels: the only code that is compiled once for each instruction set.
// None of them allocates, throws or knows about threads, and each gives an element the same bits
// wherever in a block it lies.

#include <cstdint>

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

}  // namespace pippin::cpu
