#pragma once

#include <optional>

#include "ir/graph.h"

namespace pippin {

/// The first value behind any views of fixed sizes, and which of its elements they show, as if it
/// were dense. The layout is empty if its own size varies.
struct FixedView {
  Value source;
  Layout layout;
};
FixedView fixed_view_of(Value value);

/// The constant that a value is a view of, perhaps widened from f16 or bf16, seen through that view
/// and in its own type. A broadcast is not followed.
std::optional<Literal> viewed_constant(Value value);

}  // namespace pippin
