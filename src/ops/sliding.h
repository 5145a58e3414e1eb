#pragma once

// Convolution and pooling, over [batch, channels, spatial axes...]. That is the order of the axes,
// not of memory: each device lays the elements out as suits it.

#include "ir/graph.h"

namespace pippin {

/// A shape's or strides' entries for the spatial axes.
inline Extents spatial(const Extents& values) { return trailing(values, 2); }

/// How a window moves. Each list has one entry for each spatial axis.
struct Sliding {
  Extents strides;
  Extents dilations;
  Shape before;  ///< Padding.
  Shape after;

  /// The positions that a window of `size` elements covers along an axis, gaps included.
  Dim extent(size_t axis, const Dim& size) const { return (size - 1) * dilations[axis] + 1; }
};

/// Cross-correlation with weights [output channels, channels / groups, window...], padded with
/// zeros.
struct Conv {
  static constexpr std::string_view kName = "conv";
  static constexpr Arity kArity{2};

  Sliding sliding;
  int64_t groups = 1;

  Attributes attributes();
  Type infer(const Typing& in) const;
  void evaluate(const Evaluation& e) const;
};

struct Pool {
  static constexpr std::string_view kName = "pool";
  static constexpr Arity kArity{1};
  enum class Kind : uint8_t {
    max,             ///< Ignores the padding.
    average,         ///< Of the elements that aren't padding.
    padded_average,  ///< Counts the padding as zeros.
  };
  static constexpr std::array<std::string_view, 3> kKinds = {"max", "average", "padded_average"};

  Kind kind = Kind::max;
  Extents window;
  Sliding sliding;
  /// How far a last window may reach beyond the padding, where nothing counts. Empty means zeros.
  Shape overhang{};

  Dim overhang_at(size_t axis) const { return overhang.empty() ? 0 : overhang[axis]; }

  Attributes attributes();
  Type infer(const Typing& in) const;
  Value decompose(std::span<const Value> in) const;
};

inline Value conv(Value x, Value weights, const Conv& op) {
  return x.graph().add(op, {x, weights});
}
inline Value pool(Value x, const Pool& op) { return x.graph().add(op, {x}); }

}  // namespace pippin
