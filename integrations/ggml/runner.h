#pragma once

#include <list>

#include "mirror.h"
#include "runtime/executable.h"

namespace pippin::ggml {

/// Whether `Runner` takes this node. Thread-safe.
bool is_supported(const ggml_tensor& node);

/// Runs ggml's graphs on the CPU, and keeps the latest compiled, by their structure.
class Runner {
 public:
  /// 0 means the default.
  void set_threads(int threads) { threads_ = threads; }
  void run(const ggml_cgraph& graph);

 private:
  /// A `Port` of any mirror that has the structure.
  struct Slot {
    size_t tensor;
    Extents shape;
  };

  struct Compiled {
    std::vector<int64_t> structure;
    std::vector<std::weak_ptr<Weights>> weights;
    std::vector<Slot> inputs{};
    std::vector<Slot> outputs{};
    int threads = 0;
    const void* first_weights = nullptr;  ///< They tell one part of a model from another.
    std::unique_ptr<const Executable> executable{};

    /// The graph that it last ran for, and that one's memory. ggml gives a graph a new number
    /// whenever it changes or moves, or 0 if it does not keep track.
    uint64_t uid = 0;
    std::vector<TensorView> input_views{};
    std::vector<TensorView> output_views{};
  };

  /// Moves the first that passes the test to the front, and returns whether there is one.
  bool recall(const auto& test);
  /// Puts what is compiled for it at the front, pointed at its memory.
  void prepare(const Mirror& mirror);
  Compiled compile(const Mirror& mirror) const;
  /// Drops the oldest of the latest graph's kind, if there are too many, and frees arenas.
  void trim();
  /// Frees the arenas of the older shapes of the latest graph.
  void limit_arenas();

  int threads_ = 0;
  std::list<Compiled> recent_;  // The latest first.
};

}  // namespace pippin::ggml
