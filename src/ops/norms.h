#pragma once

// Softmax and the norms. Weights and biases are ordinary products and sums after them.

#include "ir/graph.h"

namespace pippin {

struct Softmax {
  static constexpr std::string_view kName = "softmax";
  static constexpr Arity kArity{1};

  int axis = 0;

  Attributes attributes() { return {{"axis", &axis}}; }
  Type infer(const Typing& in) const;
  Value decompose(std::span<const Value> in) const;
};

/// x / sqrt(mean(x²) + epsilon) over `axes`.
struct RmsNorm {
  static constexpr std::string_view kName = "rms_norm";
  static constexpr Arity kArity{1};

  Axes axes;
  double epsilon = 0;

  Attributes attributes() { return {{"axes", &axes}, {"epsilon", &epsilon}}; }
  Type infer(const Typing& in) const;
  Value decompose(std::span<const Value> in) const;
};

/// The RMS norm of x - mean(x).
struct LayerNorm {
  static constexpr std::string_view kName = "layer_norm";
  static constexpr Arity kArity{1};

  Axes axes;
  double epsilon = 0;

  Attributes attributes() { return {{"axes", &axes}, {"epsilon", &epsilon}}; }
  Type infer(const Typing& in) const;
  Value decompose(std::span<const Value> in) const;
};

Value softmax(Value x, int64_t axis);
Value rms_norm(Value x, const std::vector<int64_t>& axes, double epsilon);
Value layer_norm(Value x, const std::vector<int64_t>& axes, double epsilon);

}  // namespace pippin
