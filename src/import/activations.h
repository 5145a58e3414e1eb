#pragma once

// Elementwise functions that both formats have, in terms of the graph's. Each keeps a NaN.

#include "ops/elementwise.h"

namespace pippin::importer {

inline Value abs(Value x) { return apply(Fn::abs, x); }
inline Value sign(Value x) { return apply(Fn::sign, x); }
inline Value tanh(Value x) { return apply(Fn::tanh, x); }
inline Value sigmoid(Value x) { return apply(Fn::sigmoid, x); }
inline Value reciprocal(Value x) { return scalar_like(x, 1) / x; }

inline Value not_equal(Value a, Value b) { return apply(Fn::logical_not, apply(Fn::equal, a, b)); }
inline Value is_below(Value x, double bound) { return apply(Fn::less, x, scalar_like(x, bound)); }
inline Value is_above(Value x, double bound) { return apply(Fn::less, scalar_like(x, bound), x); }

/// `high` wins if it is below `low`.
inline Value clamp(Value x, double low, double high) {
  return minimum(maximum(x, scalar_like(x, low)), scalar_like(x, high));
}

inline Value leaky_relu(Value x, Value slope) { return select(is_below(x, 0), x * slope, x); }
inline Value softsign(Value x) { return x / (abs(x) + 1); }
inline Value softplus(Value x) { return apply(Fn::logaddexp, x, scalar_like(x, 0)); }

/// The branch that isn't taken must not overflow, or the gradient would be NaN.
inline Value elu(Value x, double alpha) {
  return select(is_below(x, 0), apply(Fn::expm1, minimum(x, scalar_like(x, 0))) * alpha, x);
}

inline Value hard_sigmoid(Value x, double alpha, double beta) {
  return clamp(x * alpha + beta, 0, 1);
}

}  // namespace pippin::importer
