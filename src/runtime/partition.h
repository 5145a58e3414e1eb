#pragma once

#include <string>
#include <vector>

#include "runtime/targets.h"

namespace pippin {

/// Which device runs each node of a graph. Devices go by their places among the targets.
struct Partition {
  bool is_split() const { return !devices.empty(); }
  size_t device_of(Value node) const { return is_split() ? devices[node->id] : home; }

  /// The device of all nodes, or in a split graph the one that gathers the results.
  size_t home = 0;
  /// By node, if the graph is split. It means nothing for inputs, constants and control ops.
  std::vector<size_t> devices{};
  /// By node, if there was more than one device.
  std::vector<std::string> reasons{};
};

/// Cuts the nodes, in their order, into the regions that take the least time in all. Nothing is
/// measured unless some node has a choice.
Partition partition(const Graph& graph, const Targets& targets, Precision precision);

}  // namespace pippin
