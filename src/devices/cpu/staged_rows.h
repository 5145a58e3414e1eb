#pragma once

#include "devices/cpu/row_format.h"

namespace pippin::cpu {

/// A thread's copy of its block's rows, for a format that can't read them where they lie.
class StagedRows {
 public:
  StagedRows(const RowFormat& format, int64_t depth) : format_(format), depth_(depth) {}

  /// The extra vector keeps the rows out of each other's cache sets.
  int64_t pitch() const {
    return format_.is_native(depth_) ? 0 : round_up(format_.words(depth_), kMaxLanes) + kMaxLanes;
  }

  /// Converts the rows that a table points to, and points it at the results.
  void stage(std::span<const float*> rows, float* to) const {
    if (format_.is_native(depth_)) return;
    for (const float*& row : rows) {
      format_.convert({const_cast<float*>(row), 0, 1}, to, 0, 1, depth_);
      row = std::exchange(to, to + pitch());
    }
  }

 private:
  RowFormat format_;
  int64_t depth_;
};

}  // namespace pippin::cpu
