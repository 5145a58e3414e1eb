#pragma once

#include <map>

#include "runtime/binder.h"

namespace pippin {

/// Adds to a schedule the steps that show each kernel's results, and views of them, to their
/// probes. They take no memory of the schedule's, and a graph without probes gets none.
class ProbeSteps {
 public:
  /// Copies a place out of the device's memory.
  using Reader = std::function<Tensor(const Frame&, const Place&)>;

  ProbeSteps(const Graph& graph, Reader read);

  /// For the kernel that has just been bound.
  void add(Binder& binder, const Fusion& fusion) const;

 private:
  /// A value, and those of its views that lead to a probe.
  struct Watched {
    void show(const Tensor& elements, const Bindings& sizes) const;

    Value value;
    std::vector<Watched> views{};
  };

  Reader read_;
  std::map<int, Watched> watched_;  // By node.
};

}  // namespace pippin
