#pragma once

// The graphs that every run of the tests takes to a GPU. Building kernels is what is slow, so each
// graph does many things, and is run at several sizes.

#include <set>
#include <string>
#include <vector>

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

std::set<std::string> cuda_sources_of_cases();

}  // namespace pippin::test
