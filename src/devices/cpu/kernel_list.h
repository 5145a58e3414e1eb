#pragma once

// The one list of the CPU's kernels, from which they are chosen and tested.

#include <span>

#include "devices/cpu/kernels.h"

namespace pippin::cpu {

struct Kernel {
  std::string_view name;
  bool (*takes)(const Machine&, const Fusion&);
  void (*bind)(const Binding&);
  /// For each of the fusion's nodes that has an operand packed ahead of time.
  PackPlan (*plan)(const Machine&, Value node) = plan_strips;
};

/// In order of preference. The last takes anything.
std::span<const Kernel> kernel_list();

const Kernel& kernel_for(const Machine& machine, const Fusion& fusion);

/// What the kernels can take in, for the fuser.
FusionRules fusion_rules(const Machine& machine);

}  // namespace pippin::cpu
