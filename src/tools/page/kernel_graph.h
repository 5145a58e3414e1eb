#pragma once

// A compiled model as a graph of its kernels, in the source's words.

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/executable.h"

namespace pippin {

/// An input, an output, a branch or loop, or the kernels in a row that work for one source op.
struct KernelGroup {
  std::string_view role;  ///< "input", "output", "control" or "kernel".
  std::string name{};     ///< Of an input or an output.
  std::string device{};
  std::vector<std::string> kernels{};
  /// The source ops, as indices into the model's. Its time counts towards the first.
  std::vector<size_t> ops{};
  std::set<size_t> reads{};  ///< The groups whose results it uses, all earlier ones.
  std::string result{};      ///< The type and shape of its last value.
};

/// In the order in which they run. A loop's body, and each side of a branch, is there once.
std::vector<KernelGroup> kernel_graph(const Executable& model, const Bindings& sizes);

}  // namespace pippin
