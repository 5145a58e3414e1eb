#pragma once

// From ggml's nodes to a graph. It needs none of ggml's headers.

#include <span>
#include <vector>

#include "import/ggml/tensor.h"
#include "ir/graph.h"

namespace pippin::ggml {

struct Translation {
  Graph graph;
  /// The graph serves for any addresses of these. Only those of weights are a part of it.
  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

/// A graph that leaves in memory what the nodes would, if they ran in this order. An error is a
/// phrase that says what is not supported, such as "no quantising to q4_K".
Translation translate(std::span<const Tensor* const> nodes);

}  // namespace pippin::ggml
