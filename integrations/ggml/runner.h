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
    size_t node_count = 0;
    std::unique_ptr<const Executable> executable{};
  };

  Compiled compile(const Mirror& mirror) const;
  /// Drops the graphs that were used longest ago, if there are too many.
  void trim();

  int threads_ = 0;
  std::list<Compiled> recent_;  // The latest first.
};

}  // namespace pippin::ggml
