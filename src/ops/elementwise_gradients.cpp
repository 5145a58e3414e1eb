// Where it can, a rule reads the result rather than the operand, which then needn't be kept.

#include <numbers>

#include "ops/gradient.h"

namespace pippin {
namespace {

using std::numbers::inv_sqrtpi, std::numbers::ln10, std::numbers::ln2, std::numbers::sqrt2;

Value sigmoid(Value x) { return apply(Fn::sigmoid, x); }

/// The derivative of x · sigmoid(u), given that of u.
Value gated_slope(Value x, Value u, Value du) {
  const Value gate = sigmoid(u);
  return gate * (x * du * (1 - gate) + 1);
}

/// Null for a function that is constant between its steps.
Value unary_gradient(Fn fn, Value x, Value y, Value dy) {
  switch (fn) {
    case Fn::neg: return -dy;
    case Fn::abs: return dy * apply(Fn::sign, x);
    case Fn::sqrt: return dy / (y * 2);
    case Fn::rsqrt: return dy * (y * y * y * -0.5);
    case Fn::exp: return dy * y;
    case Fn::expm1: return dy * exp(x);
    case Fn::log: return dy / x;
    case Fn::log1p: return dy / (x + 1);
    case Fn::log2: return dy / (x * ln2);
    case Fn::log10: return dy / (x * ln10);
    case Fn::sin: return dy * apply(Fn::cos, x);
    case Fn::cos: return dy * -apply(Fn::sin, x);
    case Fn::tan: return dy * (y * y + 1);
    case Fn::asin: return dy * rsqrt((1 - x) * (x + 1));
    case Fn::acos: return dy * -rsqrt((1 - x) * (x + 1));
    case Fn::atan: return dy / (x * x + 1);
    case Fn::sinh: return dy * apply(Fn::cosh, x);
    case Fn::cosh: return dy * apply(Fn::sinh, x);
    case Fn::tanh: return dy * (1 - y * y);
    case Fn::asinh: return dy * rsqrt(x * x + 1);
    case Fn::acosh: return dy * rsqrt((x - 1) * (x + 1));
    case Fn::atanh: return dy / ((1 - x) * (x + 1));
    case Fn::erf: return dy * (exp(-(x * x)) * (2 * inv_sqrtpi));
    case Fn::sigmoid: return dy * (y * (1 - y));
    case Fn::silu: return dy * gated_slope(x, x, scalar_like(x, 1));
    case Fn::gelu:
      return dy * ((apply(Fn::erf, x * (1 / sqrt2)) + 1) * 0.5 +
                   x * exp(x * x * -0.5) * (inv_sqrtpi / sqrt2));
    case Fn::gelu_tanh: {
      const double scale = 2 * sqrt2 * inv_sqrtpi;
      const Value curve = x * x * (0.044715 * scale);
      return dy * gated_slope(x, x * (curve + scale), curve * 3 + scale);
    }
    default: return {};
  }
}

/// For `min` and `max`. A tie is shared evenly, but a fixed bound wins it, so that the gradient of
/// ReLU at zero is zero.
Value extreme_gradient(const Backward& step, size_t own) {
  const Value other = step.x(1 - own);
  const Value other_wins = is_equal(other, step.y);
  if (other.rank() == 0 && !step.wants(1 - own)) return except_where(other_wins, step.dy);
  return select(other_wins, only_where(is_equal(step.x(own), other), step.dy * 0.5), step.dy);
}

/// Null where the function is constant between its steps.
Value binary_gradient(Fn fn, const Backward& step, size_t own) {
  const Value a = step.x(0);
  const Value b = step.x(1);
  const Value other = step.x(1 - own);
  const Value y = step.y;
  const Value dy = step.dy;
  const bool is_first = own == 0;
  switch (fn) {
    case Fn::add: return dy;
    case Fn::sub: return is_first ? dy : -dy;
    case Fn::mul: return dy * other;
    case Fn::div: return is_first ? dy / b : -(dy / b) * y;
    case Fn::mod: return is_first ? dy : -dy * apply(Fn::floor_div, a, b);
    case Fn::pow:  // Neither x⁰ nor 0ˣ varies, though the formulas would give NaN.
      return is_first ? dy * b * apply(Fn::pow, a, except_where(is_zero(b), b - 1))
                      : dy * except_where(is_zero(a), y * log(a));
    case Fn::min:
    case Fn::max: return extreme_gradient(step, own);
    case Fn::atan2: return dy * (is_first ? b : -a) / (a * a + b * b);
    case Fn::hypot: return dy * except_where(is_zero(y), step.x(own) / y);
    case Fn::logaddexp: return dy * sigmoid(step.x(own) - other);
    case Fn::copysign: return is_first ? dy * apply(Fn::sign, a) * apply(Fn::sign, y) : Value();
    default: return {};
  }
}

void backward(const Apply& op, const Backward& step) {
  const size_t arity = info(op.fn).arity;
  for (size_t own = 0; own < arity; ++own) {
    if (!step.wants(own)) continue;
    const Value gradient = arity == 1 ? unary_gradient(op.fn, step.x(), step.y, step.dy)
                                      : binary_gradient(op.fn, step, own);
    if (gradient) step.add(own, gradient);
  }
}

void backward(const Select&, const Backward& step) {
  step.add(1, only_where(step.x(0), step.dy));
  step.add(2, except_where(step.x(0), step.dy));
}

void backward(const Cast&, const Backward& step) {
  step.add(0, cast(step.dy, widened(step.x().dtype())));
}

void backward(const Mark&, const Backward& step) { step.add(0, step.dy); }

constexpr GradientRule kElementwiseGradients[] = {
    rule_for<Apply, backward>, rule_for<Select, backward>, rule_for<Cast, backward>,
    rule_for<Mark, backward>};

}  // namespace

std::span<const GradientRule> elementwise_gradients() { return kElementwiseGradients; }

}  // namespace pippin
