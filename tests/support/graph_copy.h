#pragma once

#include "passes/rewrite.h"

namespace pippin::test {

/// The same graph, less the nodes that no output needs.
inline Graph copy_of(const Graph& graph) {
  return rewrite(graph, [](Value) { return Value(); });
}

}  // namespace pippin::test
