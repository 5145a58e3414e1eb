#pragma once

#include "ops/sliding.h"

namespace pippin {

/// The gradient of a conv's weights, given its input and the gradient of its result.
struct WeightGradient {
  static constexpr std::string_view kName = "weight_gradient";
  static constexpr Arity kArity{2};

  Conv forward;
  Shape weights;

  Attributes attributes();
  Type infer(const Typing& in) const;
  Value decompose(std::span<const Value> in) const;
};

}  // namespace pippin
