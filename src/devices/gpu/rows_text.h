#pragma once

// The text of a program that reduces, slices and concatenates along the last axis.
//
// A power of two of threads, its lanes, share each row. They pass over it once for each reduction,
// and once for each width of result. A value with one element in a row is computed once. So is any
// other, if the threads hold their columns in registers. Otherwise it is computed again in each
// pass, at the column where it is needed, and its loads then come from the cache.

#include <optional>
#include <string>
#include <vector>

#include "passes/fuse.h"

namespace pippin::gpu {

inline bool is_single(Value value) { return value.rank() == 0 || value.dim(-1) == 1; }

/// A word that says where in a row something is.
struct Extent {
  enum class Kind : uint8_t {
    columns,  ///< `dim` itself.
    step,     ///< `step`, or 0 if a row of `dim` elements is one element to broadcast.
  };
  Kind kind;
  Dim dim;
  int64_t step = 1;

  int64_t evaluate(const Bindings& bindings) const {
    const int64_t size = dim.evaluate(bindings);
    return kind == Kind::columns ? size : size == 1 ? 0 : step;
  }
  bool suits_packs(int64_t value, int lanes) const {
    return kind == Kind::columns ? value % lanes == 0 : value == 1;
  }
};

/// It takes a `Space` of rows, `steps` along a row by place, `lane_bits`, and `extents`.
struct RowsText {
  std::string body;
  int pack = 1;  ///< How many adjacent columns a thread takes at a time.
  std::vector<Extent> extents;
  std::optional<int> lane_bits;  ///< If the threads hold their columns.
};

/// For any layout. Nothing if the text would be too long.
std::optional<RowsText> general_rows(const Fusion& fusion);
/// For dense, aligned rows. Nothing if the program or its fixed sizes rule that out.
std::optional<RowsText> packed_rows(const Fusion& fusion, int pack);

}  // namespace pippin::gpu
