#pragma once

// What a model's file may ask for. Each limit lies far above what real models need, and keeps the
// time and the memory that reading takes in proportion to the file. docs/limits.md lists them.

#include <cstddef>
#include <string_view>

#include "base/error.h"

namespace pippin::importer {

/// Ops in a graph, constants, class labels: any one list in a file, other than a tensor's elements.
inline constexpr size_t kMaxListLength = size_t{1} << 21;
/// The inputs, or the outputs, of a model or of one op.
inline constexpr size_t kMaxPorts = size_t{1} << 14;
/// Graphs within the ops of other graphs.
inline constexpr size_t kMaxNesting = 32;
inline constexpr size_t kMaxManifestBytes = size_t{1} << 20;

inline void check_limit(size_t count, size_t limit, std::string_view what) {
  check(count <= limit, "there are more than {} {}, which is the limit", limit, what);
}

}  // namespace pippin::importer
