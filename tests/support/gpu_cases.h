#pragma once

// The graphs that every run of the tests takes to a GPU. Building kernels is what is slow, so each
// graph does many things, and is run at several sizes.

#include <string>
#include <vector>

#include "devices/gpu/driver.h"
#include "ir/graph.h"
#include "support/tensors.h"

namespace pippin::test {

struct GpuCase {
  std::string name;
  Graph graph;
  std::vector<Tensors> calls;  ///< The inputs of each.
  Tolerance tolerance;         ///< Against the reference device.
  bool narrow = false;         ///< It has source ops that are declared narrow.
};

const std::vector<GpuCase>& gpu_cases();

/// The distinct sources of those cases, and of all that `opencl_device()` has compiled so far, in
/// CUDA's dialect.
std::vector<gpu::Source> cuda_test_sources();

}  // namespace pippin::test
