#pragma once

#include "ir/graph.h"

namespace pippin {

/// Reorders a graph so that the light ops with which it ends run as soon as they can. A training
/// step updates its parameters last, and a product that takes its update as an epilogue would
/// otherwise wait until then, and keep its operands, which are activations, alive.
Graph hasten_endings(const Graph& graph);

}  // namespace pippin
