#pragma once

// Models spell an instance norm or a group norm as a layer norm of each group's channels and
// pixels. In channels-last memory those are no row, and would have to be copied into one and back.

#include "ir/graph.h"

namespace pippin::cpu {

/// Whether it is a layer norm of that kind.
bool is_group_norm(Value node);

/// Turns each into its moments and elementwise ops, which then fuse with what follows. It expects
/// any other layer norm to be decomposed already.
Graph split_group_norms(Graph graph);

}  // namespace pippin::cpu
