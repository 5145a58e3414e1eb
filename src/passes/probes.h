#pragma once

// A probe watches one value through the passes and a run, and changes neither. It rides last among
// the origins of the node that holds the value. If a pass dissolves that node, or a kernel never
// stores it, the probe sees nothing.

#include <functional>

#include "ir/graph.h"

namespace pippin {

using Probe = std::function<void(const Tensor&)>;

/// A graph with probes must be run step by step, or a GPU's work may not be done when they look.
void attach_probe(Value value, Probe probe);
bool is_probed(Value value);
void show_to_probes(Value value, const Tensor& elements);

/// For a node that stands for the same source ops, but has other elements.
Origins without_probes(Origins origins);
/// Says that `copy`, in a new graph, has the elements of `source`, and returns it.
Value carry_probes(Value source, Value copy);

}  // namespace pippin
