#pragma once

#include "devices/cpu/kernels.h"

namespace pippin::cpu {

/// How a product's activations become the words that the tile reads. A word has the size of a
/// float, and is addressed as one.
class RowFormat {
 public:
  /// For the fusion's anchors.
  explicit RowFormat(const Binding& binding);

  Arithmetic arithmetic() const { return arithmetic_; }
  int64_t per_word() const { return factors_per_word(arithmetic_); }
  int64_t words(int64_t elements) const;
  /// Whether a run of this many consecutive elements is whole words as it lies.
  bool is_native(int64_t elements) const;

  /// Which of these a step goes by, unless it is "matmul_blocks".
  std::string_view name(std::string_view f32, std::string_view bf16, std::string_view int8) const {
    if (blocks_) return "matmul_blocks";
    return is_integer(arithmetic_) ? int8 : arithmetic_ == Arithmetic::bf16 ? bf16 : f32;
  }

  /// Each row of `from` becomes `words(columns)` words. Those of `to` are `pitch` apart.
  void convert(const Block& from, float* to, int64_t pitch, int64_t rows, int64_t columns) const;
  /// Writes words that stand for zeros.
  void pad(const Frame& frame, float* to, int64_t count) const;
  /// For integers: the factor that stands for zero.
  int32_t zero_point(const Frame& frame) const;

 private:
  const KernelSet* kernels_;
  Arithmetic arithmetic_;
  DType source_;
  Address zero_point_;
  const BlockFormat* blocks_ = nullptr;
};

}  // namespace pippin::cpu
