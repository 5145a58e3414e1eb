#pragma once

#include "devices/cpu/cpu_graph.h"

namespace pippin::cpu {

/// How to bind a graph for one call.
struct Fit {
  /// Gives the same results in less memory. Null if the graph itself will do.
  std::shared_ptr<const CpuGraph> substitute{};
  int64_t most_scratch = CpuGraph::kAnyScratch;
};

/// The fastest way that it finds to keep the arena and the scratch memory within the machine's
/// limit, if it has one. Throws if nothing fits, and gives the need.
Fit fit_to_limit(const CpuGraph& graph, const Call& call);

}  // namespace pippin::cpu
