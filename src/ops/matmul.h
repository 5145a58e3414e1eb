#pragma once

#include "ir/graph.h"

namespace pippin {

/// [..., m, k] times [..., k, n]. The leading axes broadcast.
struct MatMul {
  static constexpr std::string_view kName = "matmul";
  static constexpr Arity kArity{2};

  Type infer(const Typing& in) const;
  void evaluate(const Evaluation& e) const;
};

/// NumPy's `matmul`, which also takes vectors.
Value matmul(Value a, Value b);

/// All but the last two axes.
inline Shape batch_axes(const Shape& shape) { return {shape.begin(), shape.end() - 2}; }

}  // namespace pippin
