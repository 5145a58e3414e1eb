#pragma once

#include <string>
#include <vector>

#include "devices/cpu/kernel_list.h"

namespace pippin::cpu {

inline constexpr std::string_view kLayersTopic = "layers";

/// Prints a line for each kernel of a schedule, and warns of slow paths and doubtful settings.
class LayerLog {
 public:
  /// Just after the kernel has been bound.
  void add(const Binding& binding, const Kernel& chosen, const KernelInfo& kernel);
  /// Leaves out the kernels that turned out to have nothing to do.
  void print(const Schedule& schedule) const;

 private:
  struct Entry {
    const KernelInfo* kernel;
    std::span<const std::string_view> forms;
    std::string line;
    std::vector<std::string> warnings;
  };

  std::vector<Entry> entries_;
};

}  // namespace pippin::cpu
