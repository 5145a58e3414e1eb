#pragma once

#include <functional>
#include <span>
#include <vector>

#include "ir/graph.h"

namespace pippin {

/// Nodes that run as one kernel: either a single op that the device runs by itself, or a
/// straight-line scalar program.
///
/// A program's nodes are elementwise ops and broadcasts, and, if `by_rows`, reductions, slices and
/// concats of the last axis. Their shapes all broadcast to `shape`, but for that last axis when
/// `by_rows`. A program with anchors is their epilogue, and runs on each tile that they finish.
struct Fusion {
  Value alone;  ///< The single op. Null for a program.

  std::vector<Value> anchors;  ///< Matmuls or convs, each of `shape`.
  std::vector<Value> loads;    ///< What the body reads from memory.
  std::vector<Value> body;     ///< In order of evaluation.
  std::vector<Value> stores;   ///< The anchors and body nodes that are needed elsewhere.
  Shape shape;
  bool by_rows = false;

  /// Everything that the kernel reads from memory, the anchors' operands included.
  std::vector<Value> reads;

  /// Earlier stages of the same kernel, each of which stores nothing but hands its one result to
  /// the next. Only a device makes these.
  std::vector<Fusion> upstream{};

  /// Makes `producer` the last stage before this one.
  void follow(Fusion producer);

  /// The nodes that it computes, the most characteristic first.
  std::vector<Value> nodes() const;
};

/// What a device can do, as far as the fuser needs to know.
struct FusionRules {
  /// Whether the op can be an anchor beside `others`, which are usually none.
  std::function<bool(Value, std::span<const Value> others)> can_anchor;
  /// Whether the device takes in this operand ahead of time, so that no kernel need compute it.
  std::function<bool(Value, size_t operand)> absorbs;
};

/// Divides a graph into kernels, in an order in which they can run. Inputs, constants and views of
/// stored values are in no kernel.
std::vector<Fusion> fuse(const Graph& graph, const FusionRules& rules);

}  // namespace pippin
