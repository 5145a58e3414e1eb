#pragma once

// Small matchers from which the raise pass builds its patterns. Each takes a null value as a miss.

#include <optional>

#include "ops/ops.h"

namespace pippin {

/// The operand of `fn(x)`.
inline Value argument_of(Fn fn, Value value) {
  return is_applied(fn, value) ? value.operand(0) : Value();
}

/// For `value = fn(a, b)`, returns `match(a, b)` or, if that finds nothing, `match(b, a)`.
template <class Match>
auto either_order(Fn fn, Value value, const Match& match) -> decltype(match(value, value)) {
  if (!is_applied(fn, value)) return {};
  if (auto found = match(value.operand(0), value.operand(1))) return found;
  return match(value.operand(1), value.operand(0));
}

/// A value, and a number that was combined with it without changing its shape.
struct WithScalar {
  Value x;
  double scalar;
};

/// Strips the constant terms from a sum, and adds them up.
WithScalar strip_offset(Value value);
/// Strips the constant factors and divisors from a product, and multiplies them together.
WithScalar strip_scale(Value value);

/// Whether a model's constant is `exact`, as nearly as f32 or a few printed digits give it.
bool is_about(double constant, double exact);

/// A reduction that keeps its axes.
struct Reduced {
  Value x;
  Axes axes;
};
std::optional<Reduced> match_reduce(Reduction kind, Value value);
std::optional<Reduced> match_mean(Value value);

/// The operand of `value`, if that is elements [start, start + size) of the last axis.
Value sliced_row(Value value, const Dim& start, const Dim& size);

}  // namespace pippin
