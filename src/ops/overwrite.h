#pragma once

#include "ir/graph.h"

namespace pippin {

/// The first operand with a box of it replaced by the second, whose element `i` along an axis goes
/// to `start + i · step`. If nothing else needs the first operand, a device does this in place.
struct Overwrite {
  static constexpr std::string_view kName = "overwrite";
  static constexpr Arity kArity{2};
  static constexpr OpFlags kFlags{.data_operands = 2};

  std::vector<Dim> starts;
  Extents steps;

  Attributes attributes() { return {{"starts", &starts}, {"steps", &steps}}; }
  Type infer(const Typing& in) const;
  void evaluate(const Evaluation& e) const;

  /// The elements of `whole` that a part of this shape replaces.
  Layout box(const Layout& whole, const Extents& part, const Bindings& bindings) const;
};

/// `x`, with `part` in place of `view`, which is `x` itself or a chain of slices of it.
Value overwrite(Value x, Value view, Value part);

}  // namespace pippin
