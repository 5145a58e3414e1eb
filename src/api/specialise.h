#pragma once

#include "ir/graph.h"
#include "runtime/targets.h"

namespace pippin {

/// The graph for calls that meet its requirements and have sizes of 1 just where `sizes` has.
///
/// For those it is settled which axes broadcast, so sizes that meet must be equal, and get one
/// symbol or one constant. That lets the fuser, which needs proof, see that shapes agree.
///
/// Where formulas meet, as the halves of a row do, only the values can show that. Their symbols
/// become constants, and are added to `pinned`: the graph is only for calls that agree on those.
/// So does the length of a loop that one of the targets must unroll.
Graph specialise(const Graph& graph, const Bindings& sizes, const Targets& targets,
                 Bindings& pinned);

/// Turns each varying size that the graph computes with, such as the count in a mean, into a new
/// last input, which needs no kernel to fill it in. Their formulas are appended to `formulas`.
Graph with_sizes_as_inputs(Graph graph, std::vector<Dim>& formulas);

}  // namespace pippin
