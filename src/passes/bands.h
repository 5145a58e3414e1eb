#pragma once

// Trades arithmetic for memory. A large value between local ops, such as convs, pools, matmuls and
// elementwise ops, is *dissolved*: it never exists whole. What needs it is computed a band at a
// time, and each band computes just the rows of it that it reads, halo included.

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "passes/cut.h"
#include "passes/fuse.h"

namespace pippin {

struct BandOptions {
  /// A smaller value stays whole.
  int64_t least_bytes;
  /// About the most that a band of a dissolved value should take.
  int64_t band_bytes;
  /// Whether to dissolve a value that several whole ones need. Each then computes it for itself.
  bool recomputes;
  /// A sliding window's result is cut only at multiples of this. A kernel that works on tiles then
  /// sees the same tiles, and gives the same bits.
  int64_t tile;
};

/// A way to run a graph in bands. It refers to the graph, whose sizes must be fixed.
class Bands {
 public:
  /// Nothing, if no value can be dissolved or if the graph would grow too large.
  static std::optional<Bands> plan(const Graph& graph, std::span<const Fusion> kernels,
                                   const BandOptions& options);

  /// How many times a node is run, and how many times over its result is thereby computed.
  struct Repeat {
    int64_t pieces = 0;
    double share = 0;
  };
  /// By node.
  std::vector<Repeat> repeats() const;

  /// With the same inputs, outputs and results.
  Graph build() const;

 private:
  struct Member {
    Cut cut;
    int64_t grain = 1;
  };
  /// A whole value, which is the last of the members, and the values that are dissolved into it.
  struct Segment {
    std::map<int, Member> members;  // By node.
    int64_t bands = 1;
  };
  /// The rows of each member that one band computes.
  using Rows = std::map<int, Range>;
  class Planner;

  explicit Bands(const Graph& graph) : graph_(&graph), is_whole_(graph.size()) {}

  Rows rows_of(const Segment& segment, int64_t band) const;
  Value build_band(const Segment& segment, int64_t band, std::span<const Value> wholes,
                   Graph& result) const;

  const Graph* graph_;
  std::vector<bool> is_whole_;       // By node.
  std::map<int, Segment> segments_;  // By their last node.
};

}  // namespace pippin
