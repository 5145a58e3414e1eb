#pragma once

#include <memory>
#include <vector>

#include "runtime/partition.h"

namespace pippin {

/// The passes that a model can do without, in order.
enum class Pass : uint8_t { log_sums, raise_quantized, simplify, precompute, raise };
inline constexpr std::array<std::string_view, 5> kPassNames = {"log_sums", "raise_quantized",
                                                               "simplify", "precompute", "raise"};

struct CompileOptions {
  Precision precision = Precision::automatic;
  /// Off, the device gets the graph as it was imported. Tests compare the two.
  bool optimise = true;
  std::array<bool, kPassNames.size()> skips{};  ///< By pass.

  bool runs(Pass pass) const { return optimise && !skips[static_cast<size_t>(pass)]; }
};

/// Adds the symbols that an op mentions, those of its subgraphs included.
void collect_symbols(const Op& op, Symbols& symbols);

/// A graph, cut into stages at its control ops and wherever it changes device. Most graphs are one
/// stage. Immutable.
class Program {
 public:
  struct Stage {
    size_t device = 0;                              ///< Its place among the targets.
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
    std::vector<Stage> stages;
    std::vector<Control> controls;
  };

  /// `outer` has the symbols of the graphs around a subgraph.
  Program(const Graph& source, const Targets& targets, CompileOptions options,
          const Symbols& outer = {});

  /// The graph as it was placed, with its composites whole.
  const Graph& graph() const { return graph_; }
  const Partition& placement() const { return placement_; }
  /// The last has no controls.
  const std::vector<Round>& rounds() const { return rounds_; }
  /// It writes the graph's outputs.
  const Stage& last_stage() const { return rounds_.back().stages.back(); }
  /// Null if there are several. An only stage reads the graph's inputs.
  const Stage* only_stage() const {
    return rounds_.size() == 1 && rounds_[0].stages.size() == 1 ? &last_stage() : nullptr;
  }

 private:
  Graph graph_;
  Partition placement_;
  std::vector<Round> rounds_;
};

}  // namespace pippin
