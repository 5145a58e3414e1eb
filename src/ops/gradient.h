#pragma once

// The rules of reverse-mode differentiation. Each family of ops has a table of them, in a file
// beside its own. A composite without a rule has the gradient of its decomposition.

#include <span>
#include <vector>

#include "ops/elementwise.h"
#include "ops/views.h"

namespace pippin {

/// Its operand, through which no gradient flows.
struct StopGradient {
  static constexpr std::string_view kName = "stop_gradient";
  static constexpr Arity kArity{1};

  Type infer(const Typing& in) const;
  Value decompose(std::span<const Value> in) const { return in[0]; }
};

/// One step backwards through the node `y`, whose gradient is `dy`. A gradient has the shape of its
/// value and the widened type, so it is never rounded to f16 or bf16 on the way.
///
/// Where sizes decide the backward graph, it is built for `sizes` and requires what it assumed.
class Backward {
 public:
  /// `totals` has the gradient of each operand so far, and a null pointer for one that needs none.
  Backward(Value y, Value dy, std::vector<Value*> totals, const Bindings& sizes)
      : y(y), dy(dy), totals_(std::move(totals)), sizes_(sizes) {}

  const Value y;
  const Value dy;

  Value x(size_t operand = 0) const { return y.operand(operand); }
  bool wants(size_t operand) const { return operand < totals_.size() && totals_[operand]; }

  /// Adds to an operand's gradient, if it wants one, summed over the axes that it was broadcast on.
  void add(size_t operand, Value gradient) const;
  /// The gradient so far of an operand that wants one. It may be null.
  Value& total(size_t operand) const { return *totals_[operand]; }

  /// The value of a size, which becomes a requirement.
  int64_t fixed(const Dim& size) const;
  Value zeros(const Shape& shape) const;

 private:
  std::vector<Value*> totals_;
  const Bindings& sizes_;
};

/// Returns whether the node is its op.
using GradientRule = bool (*)(const Backward&);

template <OpStruct T, void (*kRule)(const T&, const Backward&)>
bool rule_for(const Backward& step) {
  const T* op = step.y.as<T>();
  if (op) kRule(*op, step);
  return op != nullptr;
}

std::span<const GradientRule> elementwise_gradients();
std::span<const GradientRule> movement_gradients();
std::span<const GradientRule> reduction_gradients();
std::span<const GradientRule> norm_gradients();
std::span<const GradientRule> product_gradients();
std::span<const GradientRule> sliding_gradients();
std::span<const GradientRule> recurrent_gradients();

/// False if the node's op has no rule.
bool apply_gradient_rule(const Backward& step);

// What the rules are written with.

inline Value operator-(double a, Value b) { return scalar_like(b, a) - b; }
inline Value is_equal(Value a, Value b) { return apply(Fn::equal, a, b); }
inline Value is_zero(Value x) { return is_equal(x, scalar_like(x, 0)); }
inline Value only_where(Value condition, Value x) {
  return select(condition, x, scalar_like(x, 0));
}
inline Value except_where(Value condition, Value x) {
  return select(condition, scalar_like(x, 0), x);
}

/// Σ aᵀ b over all the leading axes, for a [..., m] and b [..., n].
Value summed_outer_product(Value a, Value b);
/// The adjoint of taking windows along an axis of `length`: adds each element back where it was.
Value overlap_add(Value windows, const Windows& op, const Dim& length);

}  // namespace pippin
