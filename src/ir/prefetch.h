#pragma once

#include "ir/graph.h"

namespace pippin {

/// For a walk over all nodes that is at `place`. The parts of a large graph's nodes lie all over
/// memory, and this asks for those that come next. GCC drops a call that does nothing but
/// prefetch, so it has to be inlined first.
[[gnu::always_inline]] inline void prefetch_ahead(const std::vector<Value>& nodes, size_t place) {
  constexpr size_t kAhead = 6;
  if (place + 2 * kAhead >= nodes.size()) return;
  const Node& later = *nodes[place + 2 * kAhead];
  __builtin_prefetch(later.operands.data());
  __builtin_prefetch(later.type.shape.data());
  __builtin_prefetch(later.origins.data());
  const Node& sooner = *nodes[place + kAhead];
  if (sooner.origins.empty()) return;
  const auto* origin = reinterpret_cast<const char*>(sooner.origins[0].get());
  __builtin_prefetch(origin);
  __builtin_prefetch(origin - 8);  // Its count of owners.
}

}  // namespace pippin
