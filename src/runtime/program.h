#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "runtime/device.h"

namespace pippin {

/// A graph, cut at its control ops into stages that a device has compiled. Most graphs have no such
/// op, and are one stage. Immutable.
class Program {
 public:
  struct Stage {
    std::unique_ptr<const CompiledGraph> compiled;  ///< Null if it has nothing to compute.
    /// The program's values that are its inputs and its outputs.
    std::vector<Value> reads;
    std::vector<Value> writes;
    Symbols symbols;
  };

  /// A `Measure`, an `If` or a `While`.
  struct Control {
    Value node;
    std::vector<Program> subprograms;
    std::vector<Value> results;
  };

  /// What can be done with the sizes that earlier rounds have found, in this order.
  struct Round {
    std::vector<Requirement> requirements;
    Stage stage;
    std::vector<Control> controls;
  };

  /// Makes a graph or a subgraph ready for the device.
  using Preparation = std::function<Graph(const Graph&)>;

  /// `outer` has the symbols of the graphs around a subgraph.
  Program(const Graph& source, const Device& device, Precision precision,
          const Preparation& prepare, const Symbols& outer = {});

  const Graph& graph() const { return graph_; }
  /// The last has no controls. Its stage reads the graph's inputs first, and writes its outputs.
  const std::vector<Round>& rounds() const { return rounds_; }
  /// Those of every stage and subprogram, and one for each control op.
  std::vector<KernelInfo> kernels() const;

 private:
  Graph graph_;
  std::vector<Round> rounds_;
};

}  // namespace pippin
