#pragma once

#include <cstdint>

namespace pippin::cpu {

/// The nonzeros in 64 rows of a strip of weights, column after column. A strip is one stream of
/// these. Each is followed by its values, then by a byte for each that is its row in the chunk, and
/// then by padding. A vector may be read from the end of either list.
struct alignas(4) SparseChunk {
  static constexpr int64_t kDepth = 64;
  static constexpr int64_t kColumns = 64;

  /// The size of a chunk with its lists.
  static constexpr int64_t bytes(int64_t count, int64_t value_size) {
    return int64_t{sizeof(SparseChunk)} + (count * (value_size + 1) + 3) / 4 * 4;
  }

  /// For each column, how many nonzeros there are up to its end.
  uint16_t ends[kColumns];  // NOLINT(modernize-avoid-c-arrays): leaves keep clear of library code.
};

}  // namespace pippin::cpu
