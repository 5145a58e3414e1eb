#pragma once

// A step of decoding has few queries, and spends its attention on reading the cache.

#include "ir/graph.h"

namespace pippin::cpu {

/// Up to this many queries, attention reads its keys and values where they lie.
inline constexpr int64_t kMostDirectQueries = 8;

/// Has such an attention read less. Heads that share their keys become the queries of one head, and
/// a cache in f16 is not widened beforehand.
Graph prepare_decoding(Graph graph);

}  // namespace pippin::cpu
