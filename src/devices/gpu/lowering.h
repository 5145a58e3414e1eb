#pragma once

#include <vector>

#include "devices/gpu/kernels.h"

namespace pippin::gpu {

/// A graph as kernels for a GPU, with their text. It needs no driver.
struct Lowering {
  /// Throws for a node that `has_kernel` refuses.
  Lowering(const Graph& source, Target target, bool narrow);
  Lowering(const Lowering&) = delete;

  Graph graph;
  std::vector<Fusion> fusions;
  std::vector<KernelInfo> kernels;  ///< By fusion.
  std::vector<Bind> binds;          ///< By fusion.
  Unit unit;
  Entry copier;
};

bool has_kernel(Value node);

}  // namespace pippin::gpu
