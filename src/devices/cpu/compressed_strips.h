#pragma once

#include "devices/cpu/compressed_view.h"
#include "devices/cpu/packing.h"
#include "ops/ranked_bits.h"

namespace pippin::cpu {

/// Compressed matrices, cut into the strips of `Packing` and laid out as `ExpandArgs` describes, so
/// that any rows of a strip can be expanded to f32 on their own. Every format becomes this one.
///
/// The bulk is one block from the weight store: the codes, the masks, the scales and the tables.
/// This object is the index to it.
class CompressedStrips {
 public:
  /// Plans the layout. `operands` are the view's `operand_literals`.
  CompressedStrips(const CompressedView& view, const std::vector<Literal>& operands, int threads);
  /// Given the same again, the request for the block. It must not outlive this object.
  PackRequest request(const CompressedView& view, const std::vector<Literal>& operands,
                      int threads) const;

  /// What the strips expand to.
  const Packing& packing() const { return packing_; }
  int64_t bytes() const { return bytes_; }

  /// Writes some rows of a strip to `out`, `strip_pitch` apart. The padding holds any numbers.
  void expand(const KernelSet& kernels, const std::byte* packed, int64_t matrix, int64_t strip,
              Range rows, float* out) const;
  /// Does for all of a strip what a `Dot` does, short of finishing the sums, and expands nothing to
  /// memory. Only if `can_multiply`.
  void multiply(const KernelSet& kernels, const std::byte* packed, int64_t matrix, int64_t strip,
                const DotArgs& args) const;
  bool can_multiply() const { return !op_.has_mask && !is_float(format_.dtype); }
  /// Where the codes of these rows lie in the block, to prefetch them. Empty if they are sparse.
  Range code_bytes(int64_t matrix, int64_t strip, Range rows) const;

 private:
  class Source;

  /// Consecutive rows that have the same tables and scales.
  struct Run {
    int64_t end;
    int32_t table_shift;
    int64_t scale_row;
  };

  /// A strip of some matrix.
  struct Strip {
    int64_t number;        // Among all of them.
    int64_t first_column;  // Among those of all matrices, each padded to whole vectors.
    int64_t columns;
    int64_t pitch;
  };

  Strip strip_at(int64_t matrix, int64_t strip) const;
  void for_each_strip(int threads, const std::function<void(const Strip&)>& body) const;
  /// Calls `body(ExpandArgs&)` for each run's part of these rows.
  void for_each_run(const std::byte* packed, const Strip& at, Range rows, const auto& body) const;
  int64_t word_rows(int64_t rows) const { return ceil_div(rows, 32 / format_.bits); }
  /// Where a strip's part begins, in what has `rows` entries for each panel of columns.
  static int64_t panel_index(const Strip& strip, int64_t rows) {
    return strip.first_column / kMaxLanes * rows;
  }
  int64_t start_rows() const { return ceil_div(packing_.depth, ExpandArgs::kRowsPerStart); }
  /// Where a row of a strip's scales lies in the block. Its offsets follow.
  int64_t scale_bytes(const Strip& strip, int64_t row) const;

  void plan_rows(const Source& source);
  void plan_columns(const Source& source);
  /// Returns how many words the streams take.
  int64_t plan_streams(const Source& source, int threads);
  void pack(const Source& source, int threads, std::byte* packed) const;
  void pack_dense(const Source& source, const Strip& strip, std::byte* packed) const;
  void pack_sparse(const Source& source, const RankedBits& ranks, const Strip& strip,
                   std::byte* packed) const;
  void pack_scales(const Source& source, const Strip& strip, std::byte* packed) const;

  Packing packing_;
  Dequantize op_;
  ExpandArgs format_{};  // The fields that are the same in every call.

  std::vector<Run> runs_;
  std::vector<int64_t> scale_shifts_;  // By row of scales: its distance from the first row's.
  int64_t scale_pitch_ = 0;            // The most blocks that one strip crosses.
  // By padded column.
  std::vector<int32_t> table_starts_;
  std::vector<uint8_t> blocks_;
  std::vector<int64_t> starts_;

  // The block begins with the codes.
  int64_t masks_at_ = 0;
  int64_t scales_at_ = 0;
  int64_t tables_at_ = 0;
  int64_t bytes_ = 0;
};

}  // namespace pippin::cpu
