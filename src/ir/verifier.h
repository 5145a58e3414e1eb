#pragma once

#include "ir/graph.h"

namespace pippin {

/// Throws unless the graph is well formed: operands come before their users, each type is what the
/// op's rule gives, every symbol is a size of some input, and constants lie inside their storage.
void verify(const Graph& graph);

}  // namespace pippin
