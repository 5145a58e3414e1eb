#pragma once

#include <span>
#include <vector>

#include "ir/graph.h"

namespace pippin {

/// A float value, and the gradient that is given for it: of its shape, and its widened type.
struct Seed {
  Value value;
  Value gradient;
};

/// Reverse-mode differentiation: appends to the graph the gradient of each of the float
/// `variables`, none of which depends on another. Integers and bools carry no gradient, and a
/// variable that none reaches gets zeros. Throws if a gradient reaches an op that has none.
///
/// Whether an axis was broadcast depends on sizes. The new nodes are for the calls that agree with
/// `sizes` on such things, which the graph then requires.
std::vector<Value> differentiate(std::span<const Value> variables, std::span<const Seed> seeds,
                                 const Bindings& sizes);

/// Whether `differentiate` made the node, or one that it stands for.
bool is_backward(Value node);

}  // namespace pippin
