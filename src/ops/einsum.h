#pragma once

#include "ir/graph.h"

namespace pippin {

/// NumPy's `einsum`, with ellipses, implicit results, diagonals and broadcasting. The operands are
/// contracted from left to right, each by one matmul.
Value einsum(std::string_view equation, const std::vector<Value>& operands);

}  // namespace pippin
