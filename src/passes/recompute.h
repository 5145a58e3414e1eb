#pragma once

#include <vector>

#include "passes/fuse.h"

namespace pippin {

/// A way for a graph with gradients to keep fewer activations. Its forward nodes are cut into
/// segments, and only what passes from one segment to another is kept. The backward nodes compute
/// the rest again, a segment at a time, but for the last segment, which they need first.
class Recomputation {
 public:
  /// For a graph of fixed sizes, which they borrow. The least work comes first.
  static std::vector<Recomputation> plans(const Graph& graph, const std::vector<Fusion>& fusions);

  Graph build() const;

 private:
  Recomputation(const Graph& graph, std::vector<int> starts)
      : graph_(&graph), starts_(std::move(starts)) {}

  /// By node.
  std::vector<bool> dropped_nodes(const std::vector<bool>& is_late) const;

  const Graph* graph_;
  std::vector<int> starts_;  // The first node of each segment but the first, in order.
};

}  // namespace pippin
