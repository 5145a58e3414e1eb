#pragma once

// The one list of the CPU's kernels, from which they are chosen and tested.

#include <array>
#include <span>

#include "devices/cpu/kernels.h"

namespace pippin::cpu {

struct Kernel {
  std::string_view name;
  bool (*takes)(const Machine&, const Fusion&);
  void (*bind)(const Binding&);
  /// For each of the fusion's nodes that has an operand packed ahead of time.
  PackPlan (*plan)(const Machine&, Value node) = plan_strips;
  /// The names that its step may go by instead, according to layouts, sizes and the precision.
  std::array<std::string_view, 3> forms{};
  /// Whether it needs much more scratch memory than a later kernel that takes the same fusions.
  bool is_roomy = false;
};

/// In order of preference. The last takes anything.
std::span<const Kernel> kernel_list();

enum class Choose : uint8_t { fastest, leanest };

const Kernel& kernel_for(const Machine& machine, const Fusion& fusion,
                         Choose choose = Choose::fastest);

/// What the kernels can take in, for the fuser.
FusionRules fusion_rules(const Machine& machine);

/// Divides a graph into the fusions that the kernels take.
std::vector<Fusion> fusions_of(const Machine& machine, const Graph& graph);

}  // namespace pippin::cpu
