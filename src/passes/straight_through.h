#pragma once

#include <set>
#include <string>

#include "ir/graph.h"

namespace pippin {

/// Lets gradients through the quantising of whatever follows from these inputs, as if it changed
/// nothing, except where it saturates. Values stay as they are, but products of such codes become
/// products of floats.
Graph with_straight_through(const Graph& graph, const std::set<std::string>& varying_inputs);

}  // namespace pippin
