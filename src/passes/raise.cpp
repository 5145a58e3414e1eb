#include <algorithm>
#include <numbers>

#include "ops/fft.h"
#include "passes/log_sums.h"
#include "passes/passes.h"
#include "passes/patterns.h"
#include "passes/rewrite.h"

namespace pippin {
namespace {

/// exp(x - max(x)) / sum(exp(x - max(x)))
Value raise_softmax(Value value) {
  const Value powers = argument_of(Fn::div, value);
  const Value shifted = argument_of(Fn::exp, powers);
  const Value x = argument_of(Fn::sub, shifted);
  if (!x) return {};
  const auto sum = match_reduce(Reduction::sum, value.operand(1));
  const auto peak = match_reduce(Reduction::max, shifted.operand(1));
  if (!sum || !peak || sum->x != powers || peak->x != x) return {};
  return sum->axes == peak->axes && sum->axes.size() == 1 ? softmax(x, sum->axes[0]) : Value();
}

/// The v of rsqrt(v) or 1 / sqrt(v).
Value under_inverse_root(Value value) {
  if (!is_applied(Fn::div, value)) return argument_of(Fn::rsqrt, value);
  const bool is_reciprocal =
      scalar_of(value.operand(0)) == 1.0 && value.shape() == value.operand(1).shape();
  return is_reciprocal ? argument_of(Fn::sqrt, value.operand(1)) : Value();
}

/// x / sqrt(mean(x²) + epsilon), where x may be y - mean(y).
Value raise_norm(Value value) {
  const auto norm = [](Value x, Value radicand) -> Value {
    const auto [variance, epsilon] = strip_offset(radicand);
    const auto mean = match_mean(variance);
    if (!mean || argument_of(Fn::mul, mean->x) != x || mean->x.operand(1) != x) return {};
    const auto centre = is_applied(Fn::sub, x) ? match_mean(x.operand(1)) : std::nullopt;
    if (centre && centre->x == x.operand(0) && centre->axes == mean->axes) {
      return x.graph().add(LayerNorm{mean->axes, epsilon}, {centre->x});
    }
    return x.graph().add(RmsNorm{mean->axes, epsilon}, {x});
  };
  if (is_applied(Fn::div, value)) {
    return norm(value.operand(0), argument_of(Fn::sqrt, value.operand(1)));
  }
  return either_order(Fn::mul, value,
                      [&](Value x, Value scale) { return norm(x, under_inverse_root(scale)); });
}

bool is_cube(Value value, Value x) {
  if (argument_of(Fn::pow, value) == x) {
    return scalar_of(value.operand(1)) == 3.0 && value.shape() == x.shape();
  }
  return either_order(Fn::mul, value, [&](Value a, Value square) {
    return a == x && argument_of(Fn::mul, square) == x && square.operand(1) == x;
  });
}

/// Which GELU has `gate` as twice its share of x: 1 + erf(x / √2), or the tanh approximation.
std::optional<Fn> gelu_gated_by(Value x, Value gate) {
  const auto [curve, offset] = strip_offset(gate);
  if (offset != 1) return std::nullopt;
  const auto [erf_of, erf_scale] = strip_scale(argument_of(Fn::erf, curve));
  if (erf_of == x && is_about(erf_scale, 1 / std::numbers::sqrt2)) return Fn::gelu;

  const auto [cubic, tanh_scale] = strip_scale(argument_of(Fn::tanh, curve));
  const bool is_cubic = either_order(Fn::add, cubic, [&](Value linear, Value rest) {
    const auto [cube, coefficient] = strip_scale(rest);
    return linear == x && is_cube(cube, x) && is_about(coefficient, 0.044715);
  });
  if (is_cubic && is_about(tanh_scale, std::sqrt(2 / std::numbers::pi))) return Fn::gelu_tanh;
  return std::nullopt;
}

/// x · gate / 2, with the half on either factor or on the product; and x · sigmoid(x).
Value raise_activation(Value value) {
  const WithScalar product = strip_scale(value);
  return either_order(Fn::mul, product.x, [&](Value a, Value b) -> Value {
    if (product.x == value && argument_of(Fn::sigmoid, b) == a) return apply(Fn::silu, a);
    const WithScalar gate = strip_scale(b);
    for (const WithScalar& input : {WithScalar{a, 1}, strip_scale(a)}) {
      if (product.scalar * input.scalar * gate.scalar != 0.5) continue;
      if (const auto fn = gelu_gated_by(input.x, gate.x)) return apply(*fn, input.x);
    }
    return {};
  });
}

/// Whether each element is one of a transform's, or its negative, as in a mirrored half.
bool is_part_of_a_spectrum(Value value, int depth = 0) {
  constexpr int kMaxDepth = 16;
  if (value.as<Fft>()) return true;
  const bool is_pair = value.as<Concat>() && value->operands.size() == 2;
  if (depth == kMaxDepth || !(value->op.is_view() || is_pair || is_applied(Fn::neg, value)))
    return false;
  return std::ranges::all_of(value->operands,
                             [&](Value x) { return is_part_of_a_spectrum(x, depth + 1); });
}

/// A spectrum's phase, as PyTorch exports atan2(y, x): atan(y / x), turned by ±π where x < 0. Where
/// y is exactly 0 that gives -π or NaN, and the model was trained on π or 0. Only a transform with
/// enough rounding error hides the difference, which is also why either result is a right one.
Value raise_phase(Value value) {
  if (!value.as<Select>() || !value.operand(1).as<Select>()) return {};
  const Value angle = value.operand(2);
  const Value slope = argument_of(Fn::atan, angle);
  if (!is_applied(Fn::div, slope)) return {};
  const Value y = slope.operand(0);
  const Value x = slope.operand(1);
  const auto compares_with_zero = [](Value test, Value operand, int side) {
    return is_applied(Fn::less, test) && test.operand(side) == operand &&
           scalar_of(test.operand(1 - side)) == 0.0;
  };
  const auto is_half_turn = [&](Fn fn, Value sum) {
    return argument_of(fn, sum) == angle &&
           is_about(scalar_of(sum.operand(1)).value_or(0), std::numbers::pi);
  };
  const Value turned = value.operand(1);
  const bool matches =
      compares_with_zero(value.operand(0), x, 0) && compares_with_zero(turned.operand(0), y, 1) &&
      is_half_turn(Fn::add, turned.operand(1)) && is_half_turn(Fn::sub, turned.operand(2));
  if (!matches || !is_part_of_a_spectrum(x) || !is_part_of_a_spectrum(y)) return {};
  return apply(Fn::atan2, y + 0, x + 0);  // Adding 0 takes the sign off a zero.
}

/// Both halves of a last-axis concat, if `value` is one.
std::pair<Value, Value> row_halves(Value value) {
  const auto* op = value.as<Concat>();
  if (!op || op->axis != value.rank() - 1 || value->operands.size() != 2) return {};
  return {value.operand(0), value.operand(1)};
}

/// The x of [-x₂, x₁].
Value half_rotated(Value value) {
  const auto [negated, first] = row_halves(value);
  if (!first || !first.dim(-1).is_constant() || first.dim(-1) == 0) return {};
  const Dim& half = first.dim(-1);
  const Value x = sliced_row(first, 0, half);
  const bool matches =
      x && x.dim(-1) == half * 2 && sliced_row(argument_of(Fn::neg, negated), half, half) == x;
  return matches ? x : Value();
}

/// x · cos + [-x₂, x₁] · sin
Value raise_rope(Value value) {
  return either_order(Fn::add, value, [&](Value straight, Value crossed) {
    return either_order(Fn::mul, crossed, [&](Value rotated, Value sin) -> Value {
      const Value x = half_rotated(rotated);
      if (!x || x.shape() != value.shape()) return {};
      return either_order(Fn::mul, straight, [&](Value a, Value cos) {
        return a == x ? rope(x, cos, sin, x.dim(-1).value()) : Value();
      });
    });
  });
}

/// [rope(the start of x), the rest of x]
Value raise_partial_rope(Value value) {
  const auto [head, tail] = row_halves(value);
  const auto* op = head.as<Rope>();
  const Value x = op ? sliced_row(head.operand(0), 0, op->width) : Value();
  if (!x || sliced_row(tail, op->width, x.dim(-1) - op->width) != x) return {};
  return rope(x, head.operand(1), head.operand(2), op->width);
}

/// The x of select(x ≠ x, 0, x).
Value with_nans_cleared(Value value) {
  if (!value.as<Select>() || scalar_of(value.operand(1)) != 0.0) return {};
  const Value x = value.operand(2);
  const Value test = argument_of(Fn::logical_not, value.operand(0));
  const bool matches =
      argument_of(Fn::equal, test) == x && test.operand(1) == x && x.shape() == value.shape();
  return matches ? x : Value();
}

/// softmax(scale · q kᵀ + bias) v, with the scale on any of q, kᵀ and their product.
Value raise_attention(Value value) {
  if (!value.as<MatMul>()) return {};
  const Value cleared = with_nans_cleared(value.operand(0));
  const Value weights = cleared ? cleared : value.operand(0);
  if (!weights.as<Softmax>() || weights.as<Softmax>()->axis != weights.rank() - 1) return {};

  const auto attend = [&](Value scaled, Value bias) -> Value {
    const WithScalar scores = strip_scale(scaled);
    if (!scores.x.as<MatMul>()) return {};
    if (scaled.dim(-2) != weights.dim(-2) || scaled.dim(-1) != weights.dim(-1)) return {};
    const WithScalar q = strip_scale(scores.x.operand(0));
    const WithScalar k = strip_scale(scores.x.operand(1));
    std::vector operands{q.x, transpose(k.x), value.operand(1)};
    if (bias) operands.push_back(bias);
    return value.graph().add(Attention{scores.scalar * q.scalar * k.scalar,
                                       cleared ? Attention::Zeros::nans : Attention::Zeros::none},
                             std::move(operands));
  };
  const Value unbiased = attend(weights.operand(0), {});
  return unbiased ? unbiased : either_order(Fn::add, weights.operand(0), attend);
}

/// (conv + bias) + shift, as at the start of a batch norm. The two constants are then folded.
Value merge_biases(Value value) {
  const Value biased = argument_of(Fn::add, value);
  const Value product = argument_of(Fn::add, biased);
  if (!product.as<Conv>()) return {};
  const Value bias = biased.operand(1);
  const Value shift = value.operand(1);
  const bool merges = bias.as<Constant>() && shift.as<Constant>() &&
                      bias.shape() == shift.shape() &&
                      element_count(bias.shape()) == product.dim(1);
  return merges ? product + (bias + shift) : Value();
}

}  // namespace

Graph raise_composites(Graph graph) {
  return rewrite(std::move(graph), [](Value value) -> Value {
    if (const Value refined = refine_log_sum(value)) return refined;
    // The patterns' constants are only as exact as f32.
    if (value.dtype() != DType::f32) return {};
    for (const auto pattern : {raise_softmax, raise_norm, raise_activation, raise_rope,
                               raise_partial_rope, raise_attention, raise_phase, merge_biases}) {
      if (const Value raised = pattern(value)) return raised;
    }
    return {};
  });
}

}  // namespace pippin
