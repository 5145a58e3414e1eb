#pragma once

#include <functional>

#include "runtime/device.h"

namespace pippin {

/// Constants with no more elements than this are never borrowed: folding may copy them anyway.
inline constexpr int64_t kMostUnborrowedElements = 8192;

using Compiler = std::function<std::unique_ptr<const CompiledGraph>(Graph)>;

/// Compiles a graph so that its large float constants are read where they lie, in each run.
/// `compile` sees them as inputs, and so can keep no copy of them in a layout of its own. The parts
/// of a compressed constant stay constants, since only their packed form has a fast kernel.
std::unique_ptr<const CompiledGraph> compile_borrowing(Graph graph, const Compiler& compile);

}  // namespace pippin
