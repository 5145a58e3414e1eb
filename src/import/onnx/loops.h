#pragma once

// Loops whose bodies are built by a function. A body belongs to a graph of its own, so it reaches
// the values around it by their names, or through `Scope::keep`.

#include "import/onnx/scope.h"

namespace pippin::importer::onnx {

/// What one turn of a loop gives.
struct Turn {
  Objects carried;
  Objects stacked{};  ///< Tensors, whose values in all turns are joined along a new first axis.
  Value goes_on{};    ///< One bool. Null means true.
};

struct Bounds {
  Value count{};   ///< The most turns, as one integer. Null means no limit.
  Value starts{};  ///< One bool. Null means true.
};

/// Returns what was last carried, and then what was stacked. `body` gets the turn's number as an
/// i64 of rank 0. It may be called again, once it shows that a size changes from turn to turn.
Objects repeat(Scope& scope, Bounds bounds, Objects initial,
               const std::function<Turn(Value index, const Objects& carried)>& body);

/// The same, with a turn for each place along the first axis of the `sequences`.
Objects scan(Scope& scope, const Objects& initial, const Objects& sequences,
             const std::function<Turn(const Objects& carried, const Objects& slices)>& body);

/// Combines each element with all those before it along `axis`, in a number of turns that is
/// logarithmic in their count. `fn` must be associative.
Value cumulate(Scope& scope, Fn fn, Value x, int64_t axis);

}  // namespace pippin::importer::onnx
