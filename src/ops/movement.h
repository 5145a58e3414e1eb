#pragma once

// Ops that copy elements to new places.

#include "ir/graph.h"

namespace pippin {

struct Concat {
  static constexpr std::string_view kName = "concat";
  static constexpr Arity kArity{1, SIZE_MAX};
  static constexpr OpFlags kFlags{.data_operands = SIZE_MAX};

  int axis = 0;

  Attributes attributes() { return {{"axis", &axis}}; }
  Type infer(const Typing& in) const;
  void evaluate(const Evaluation& e) const;
};

/// NumPy's `take`: the indices' axes replace `axis`. A negative index counts from the end, and one
/// that is out of range is an error.
struct Gather {
  static constexpr std::string_view kName = "gather";
  static constexpr Arity kArity{2};
  static constexpr OpFlags kFlags{.data_operands = 1};

  int axis = 0;

  Attributes attributes() { return {{"axis", &axis}}; }
  Type infer(const Typing& in) const;
  void evaluate(const Evaluation& e) const;

  /// Reads the index at `offset` elements into `indices`, as a position along an axis of `length`.
  static int64_t position(DType dtype, const void* indices, int64_t offset, int64_t length);
};

Value concat(const std::vector<Value>& parts, int64_t axis);
Value gather(Value x, Value indices, int64_t axis);
/// Extends one axis at both ends with `fill`, a value of rank 0.
Value pad(Value x, int64_t axis, const Dim& before, const Dim& after, Value fill);

}  // namespace pippin
