#pragma once

#include <random>
#include <span>

#include "ir/graph.h"

namespace pippin {

class Device;

struct GradientCheck {
  int64_t compared = 0;  ///< Elements of the inputs.
  double error = 0;      ///< The greatest.
};

/// `graph` with the gradients of its float inputs as its outputs. It takes a cotangent for each
/// float output, after its own inputs. Throws if it has no float input or output, or no gradient.
Graph gradient_graph(const Graph& graph);

/// Holds the gradients that `device` computes, at some elements of each input, to central
/// differences in f64 on the reference device, and throws if one is off. An element beside a kink,
/// a step or a pole is passed over. The graph must have fixed sizes.
GradientCheck check_gradients(const Graph& graph, std::span<const TensorView> inputs,
                              const Device& device, std::mt19937_64& random);

}  // namespace pippin
