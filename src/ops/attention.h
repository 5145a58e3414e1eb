#pragma once

#include "ir/graph.h"

namespace pippin {

/// softmax(scale · q kᵀ + bias) v, for q [..., queries, d], k [..., keys, d], v [..., keys, e] and
/// an optional bias that broadcasts to [..., queries, keys]. The leading axes broadcast. As in the
/// spelled-out form, a row whose scores are all -∞ gives NaN.
struct Attention {
  static constexpr std::string_view kName = "attention";
  static constexpr Arity kArity{3, 4};

  double scale = 1;
  /// A row whose softmax is NaN gives zeros instead, as in PyTorch.
  bool clears_nans = false;

  Attributes attributes() { return {{"scale", &scale}, {"clears_nans", &clears_nans}}; }
  Type infer(const Typing& in) const;
  Value decompose(std::span<const Value> in) const;
};

/// Rotate-half position encoding of x, given cos and sin: the first `width` elements of each row,
/// [a, b], become [a, b] · cos + [-b, a] · sin, and the rest pass through.
struct Rope {
  static constexpr std::string_view kName = "rope";
  static constexpr Arity kArity{3};

  int64_t width = 0;

  Attributes attributes() { return {{"width", &width}}; }
  Type infer(const Typing& in) const;
  Value decompose(std::span<const Value> in) const;
};

/// `bias` may be null.
Value attention(Value q, Value k, Value v, Value bias, double scale);
Value rope(Value x, Value cos, Value sin, int64_t width);

}  // namespace pippin
