#pragma once

#include "ir/graph.h"

namespace pippin {

/// softmax(scale · q kᵀ + bias) v, for q [..., queries, d], k [..., keys, d], v [..., keys, e] and
/// an optional bias that broadcasts to [..., queries, keys]. The leading axes broadcast.
struct Attention {
  static constexpr std::string_view kName = "attention";
  static constexpr Arity kArity{3, 4};
  /// The rows that give zeros, where the spelled-out form gives NaN.
  enum class Zeros : uint8_t {
    none,
    hidden,  ///< Those whose scores are all -∞, as in PyTorch and ggml.
    nans,    ///< Any whose softmax is NaN, as PyTorch exports it.
  };
  static constexpr std::array<std::string_view, 3> kZeros = {"none", "hidden", "nans"};

  double scale = 1;
  Zeros zeros = Zeros::none;

  /// The softmax of scaled and biased scores, with those rows cleared.
  Value weights(Value scores) const;
  /// Whether a row is one of them, given its sum of e^(score - peak), in which e^-∞ is always 0.
  bool clears(float total) const {
    return zeros == Zeros::nans ? !(total > 0) : zeros == Zeros::hidden && total == 0;
  }

  Attributes attributes() { return {{"scale", &scale}, {"zeros", Choice(&zeros, kZeros)}}; }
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
