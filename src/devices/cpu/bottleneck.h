#pragma once

// A depthwise conv together with the 1 × 1 conv that expands its input, the one that projects its
// result, or both. The wide values in between pass a few lines at a time, and never leave L2.

#include "devices/cpu/kernels.h"

namespace pippin::cpu {

/// Makes the first stages of each bottleneck the `upstream` of its last.
std::vector<Fusion> join_bottlenecks(const Machine& machine, const Graph& graph,
                                     std::vector<Fusion> fusions);

PackPlan plan_bottleneck(const Machine& machine, Value conv);

void bind_bottleneck(const Binding& binding);

}  // namespace pippin::cpu
