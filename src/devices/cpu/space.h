#pragma once

#include <span>
#include <vector>

#include "devices/cpu/wanted_lines.h"
#include "runtime/schedule.h"

namespace pippin::cpu {

/// An iteration space as rows and columns, and how some places are laid over it. The columns are
/// the last axis. The rows count through all the others, which merge wherever every place allows.
struct Space {
  /// One place's way through the space, in bytes.
  struct Access {
    Address origin;
    Extents row_strides;
    int64_t column_stride;
    int64_t element_size;

    int64_t pitch() const { return row_strides.back() / element_size; }
    int64_t step() const { return column_stride / element_size; }
  };

  /// Each place has the rank of `shape`, and is broadcast to it off the last axis. With
  /// `merge_columns`, the last axis may grow by merging too.
  Space(const Extents& shape, std::span<const Place> places, bool merge_columns);

  /// Lists the address of each of some rows of the first place, which starts at `origin`.
  void locate(const std::byte* origin, Range some_rows, const float** addresses) const;

  /// Lists the lines of part of the space, for each place that streams through it.
  void list_lines(const Frame& frame, Range some_rows, Range some_columns,
                  WantedLines& lines) const;

  Extents row_shape;  ///< At least one axis. Within its last, the rows are evenly spaced.
  int64_t rows = 0;
  int64_t columns = 0;
  std::vector<Access> accesses;
};

/// The same elements, repeated by NumPy's rule to fill `shape`.
Place broadcast_place(const Place& place, const Extents& shape);

}  // namespace pippin::cpu
