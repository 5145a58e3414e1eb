#pragma once

#include "ir/graph.h"

namespace pippin {

/// What a group norm must know of x [batch, channels, ...], as [3, batch, channels]. For the group
/// that each channel is in, these are the mean, what rounding took from the mean, and
/// 1 / sqrt(variance + epsilon).
struct Moments {
  static constexpr std::string_view kName = "moments";
  static constexpr Arity kArity{1};

  Dim groups;
  double epsilon = 0;

  Attributes attributes() { return {{"groups", &groups}, {"epsilon", &epsilon}}; }
  Type infer(const Typing& in) const;
  void evaluate(const Evaluation& e) const;

  std::array<float, 3> from(double mean, double variance) const;
};

/// A group norm as its moments and elementwise ops, which leave x in its shape.
Value standardised(Value x, const Moments& op);

}  // namespace pippin
