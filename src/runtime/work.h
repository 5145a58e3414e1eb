#pragma once

// What a graph asks of a device, judged by shapes alone.

#include <span>
#include <vector>

#include "runtime/rates.h"

namespace pippin {

/// Sizes to estimate with.
struct TypicalSizes {
  /// For a symbol that `known` lacks.
  static constexpr int64_t kUnknown = 128;

  double of(const Dim& size) const;
  double elements(Value value) const;
  double bytes(Value value) const;

  Bindings known;
};

struct Work {
  Unit unit = Unit::arithmetic;
  double operations = 0;
  double bytes = 0;         ///< What it reads from outside its kernel, and writes for others.
  double weight_bytes = 0;  ///< The constants that it is the first to read, as they are stored.
  bool starts_kernel = false;
  /// What a GPU can't do side by side: steps that take a launch each, and the elements that one
  /// thread goes through in order.
  double steps = 0;
  double line_length = 0;
};

/// By node. A node that is in none of the kernels has no work.
std::vector<Work> work_of(const Graph& graph, std::span<const KernelInfo> kernels,
                          const TypicalSizes& sizes);

/// The kernels that a device is likely to make of a graph.
std::vector<KernelInfo> likely_kernels(const Graph& graph);

/// By node: whether it depends on no element of an input.
std::vector<bool> constant_nodes(const Graph& graph);

}  // namespace pippin
