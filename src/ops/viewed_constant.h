#pragma once

#include <optional>

#include "ir/graph.h"

namespace pippin {

/// The constant that a value is a view of, perhaps widened from f16 or bf16, seen through that view
/// and in its own type. A broadcast is not followed.
std::optional<Literal> viewed_constant(Value value);

}  // namespace pippin
