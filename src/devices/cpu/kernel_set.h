#pragma once

#include <span>
#include <string_view>

#include "devices/cpu/dot_args.h"
#include "devices/cpu/leaves.h"
#include "devices/cpu/window_args.h"

namespace pippin::cpu {

struct RequantizeArgs;
struct FftLeaves;
struct ResampleArgs;
struct MatvecArgs;
struct BlockLeaves;

/// The leaf kernels of one instruction set. A lookup returns null where the instruction set has
/// nothing better than the plain code of `loops.h`.
struct KernelSet {
  std::string_view name;
  int lanes;  ///< Floats in a vector.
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
  /// Copies 4-byte elements from an operand whose step is 2.
  Loop every_other;
  Dot (*dot)(DType weights);
  /// For words of narrow factors. Every set has i16, and the others need instructions of their own.
  Dot (*word_dot)(Arithmetic);
  /// Turns f32 into bf16, or bytes into the rows of i16 or i8, which moves signed ones up by 128
  /// for the latter. The operand's step is anything. Each row is filled up with zeros to whole
  /// words.
  Loop (*to_words)(DType from, Arithmetic);
  void (*requantize)(const RequantizeArgs&);
  Slide (*slide)(Fold fold);
  void (*planar)(const PlanarArgs&);
  /// It may read four vectors beyond the last code, table or scale.
  void (*expand)(const ExpandArgs&);
  /// Sums over the rows of dense integer codes that the first argument names, for one tap at 0. It
  /// finishes nothing.
  void (*expanding_dot)(const ExpandArgs&, const DotArgs&);
  const BlockLeaves* (*blocks)();
  /// For all of a strip of `SparseChunk`s. It neither accumulates nor finishes.
  Dot (*sparse_dot)(DType weights);
  void (*matvec)(const MatvecArgs&);
  void (*softmax)(const SoftmaxArgs&);
  /// Three rows for a block whose pitch or step is 1: each column's mean, roughly, and the sums of
  /// the deviations from that and of their squares.
  Loop moments;
  void (*resample)(const ResampleArgs&);
  const FftLeaves* fft;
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
