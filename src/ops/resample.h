#pragma once

#include "ir/graph.h"

namespace pippin {

/// Interpolates along one axis, on which the centre of a pixel is at its index. Sample i of `count`
/// lies at (start + i · step) / divisor. A pixel beyond an end is that end.
struct Resample {
  static constexpr std::string_view kName = "resample";
  static constexpr Arity kArity{1};

  int axis = 0;
  Dim count;
  Dim start;
  Dim step;
  Dim divisor;
  bool is_cubic = false;      ///< Otherwise linear.
  double cubic_slope = 0;     ///< Of the cubic weight, one pixel from its centre.
  bool antialias = false;     ///< Where samples are further apart than pixels, it widens to match.
  bool stays_inside = false;  ///< Pixels beyond an end don't count, and the others count more.

  /// The distance, times `divisor`, that the weights take as one.
  Dim unit() const { return antialias ? max(step, divisor) : divisor; }
  /// How many pixels on each side of a sample have a weight.
  Dim reach() const;

  Attributes attributes();
  Type infer(const Typing& in) const;
  Value decompose(std::span<const Value> in) const;
};

/// Keys' weight for a pixel at this distance.
Value cubic_weight(Value distance, double slope);

}  // namespace pippin
