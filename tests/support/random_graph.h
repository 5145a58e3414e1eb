#pragma once

#include "ir/graph.h"
#include "support/tensors.h"

namespace pippin::test {

/// What a random graph is made of. Each kind also has every view, concats, gathers, symbolic and
/// empty axes, and outputs that are inputs, constants or each other.
enum class Menu : uint8_t {
  /// Every type, awkward values, and the ops and reductions that have only one right answer.
  exact,
  /// Every type, awkward values, and the whole table of scalar functions.
  elementwise,
  /// f32 layers and reductions, and functions that don't magnify an error much.
  layers,
};

struct Sample {
  Graph graph;
  Tensors inputs;
};

/// One seed in 16 gives tensors that are large enough to be shared between threads.
Sample random_graph(Menu menu, uint64_t seed);

}  // namespace pippin::test
