#pragma once

#include <span>

#include "ir/graph.h"

namespace pippin {

/// A constant of f16 or f32 that is zero but for `values`, held as a mask and what that keeps.
/// `places` count in row-major order and must lie within the shape. Values at one place add up.
Value sparse_constant(Graph& graph, DType dtype, const Extents& shape,
                      std::span<const int64_t> places, std::span<const float> values);

}  // namespace pippin
