#pragma once

#include <map>
#include <string>

#include "ir/graph.h"

namespace pippin {

/// What takes the place of some symbols.
using Substitution = std::map<std::string, Dim>;

inline Substitution substitution_of(const Bindings& sizes) { return {sizes.begin(), sizes.end()}; }

Op substituted(const Op& op, const Substitution& substitution);
/// Every node keeps its id.
Graph substituted(const Graph& graph, const Substitution& substitution);

}  // namespace pippin
