// Arithmetic, comparisons, activations and casts.

#include "import/activations.h"
#include "import/onnx/op_reader.h"
#include "ops/views.h"

namespace pippin::importer::onnx {
namespace {

template <Fn fn>
Value unary(OpReader& op) {
  return apply(fn, op.input(0));
}

template <Value (*function)(Value)>
Value unary(OpReader& op) {
  return function(op.input(0));
}

template <Fn fn>
Value binary(OpReader& op) {
  const Value a = op.input(0);
  return apply(fn, a, op.input(1));
}

template <Fn fn>
Value mirrored(OpReader& op) {
  const Value a = op.input(0);
  return apply(fn, op.input(1), a);
}

template <Fn fn>
Value variadic(OpReader& op) {
  Value total;
  for (const Value x : op.inputs()) total = total ? apply(fn, total, x) : x;
  return total;
}

Value import_mean(OpReader& op) {
  return variadic<Fn::add>(op) / static_cast<double>(op.inputs().size());
}

/// The exponent may be of another type than the base, which gives the result's.
Value import_pow(OpReader& op) {
  const Value base = op.input(0);
  const Value exponent = op.input(1);
  const bool is_mixed = is_integer(base.dtype()) && is_float(exponent.dtype());
  const DType dtype = is_mixed ? DType::f64 : base.dtype();
  return cast(apply(Fn::pow, cast(base, dtype), cast(exponent, dtype)), base.dtype());
}

/// With `fmod`, the result has the sign of the dividend, and otherwise that of the divisor.
Value import_mod(OpReader& op) {
  const Value a = op.input(0);
  const Value b = op.input(1);
  if (!op.flag("fmod")) return apply(Fn::mod, a, b);
  if (!is_float(a.dtype())) return a - a / b * b;
  return apply(Fn::copysign, apply(Fn::mod, abs(a), abs(b)), a);
}

Value import_bit_shift(OpReader& op) {
  const Fn fn = choose<Fn>("direction", op.attribute("direction").string(),
                           {{"LEFT", Fn::shift_left}, {"RIGHT", Fn::shift_right}});
  const Value x = op.input(0);
  return apply(fn, x, op.input(1));
}

Value import_shrink(OpReader& op) {
  const Value input = op.input(0);
  const Value x = is_float(input.dtype()) ? input : cast(input, DType::f64);
  const double bias = op.real("bias", 0);
  const double bound = op.real("lambd", 0.5F);
  const Value upper = select(is_above(x, bound), x - bias, scalar_like(x, 0));
  return cast(select(is_below(x, -bound), x + bias, upper), input.dtype());
}

Value import_clip(OpReader& op) {
  Value x = op.input(0);
  if (op.opset() < 11) {
    constexpr float kLargest = std::numeric_limits<float>::max();
    return clamp(x, op.real("min", -kLargest), op.real("max", kLargest));
  }
  if (op.has_input(1)) x = maximum(x, reshape(op.input(1), {}));
  return op.has_input(2) ? minimum(x, reshape(op.input(2), {})) : x;
}

Value import_is_inf(OpReader& op) {
  const Value x = op.input(0);
  const auto detect = [&](std::string_view attribute, double infinity) {
    const Value wanted = scalar(op.graph(), DType::boolean, op.flag(attribute, true) ? 1 : 0);
    return apply(Fn::logical_and, apply(Fn::equal, x, scalar_like(x, infinity)), wanted);
  };
  const Value is_positive = detect("detect_positive", INFINITY);
  return apply(Fn::logical_or, is_positive, detect("detect_negative", -INFINITY));
}

Value import_is_nan(OpReader& op) {
  const Value x = op.input(0);
  return not_equal(x, x);
}

Value import_gelu(OpReader& op) {
  const Fn fn = choose<Fn>("approximate", op.string("approximate", "none"),
                           {{"none", Fn::gelu}, {"tanh", Fn::gelu_tanh}});
  return apply(fn, op.input(0));
}

Value import_leaky_relu(OpReader& op) {
  const Value x = op.input(0);
  return leaky_relu(x, scalar_like(x, op.real("alpha", 0.01F)));
}

Value import_selu(OpReader& op) {
  return elu(op.input(0), op.real("alpha", 1.67326319F)) * op.real("gamma", 1.05070102F);
}

Value import_celu(OpReader& op) {
  const Value x = op.input(0);
  const double alpha = op.real("alpha", 1);
  return select(is_below(x, 0), (exp(minimum(x, scalar_like(x, 0)) / alpha) - 1) * alpha, x);
}

Value import_thresholded_relu(OpReader& op) {
  const Value x = op.input(0);
  return select(is_above(x, op.real("alpha", 1)), x, scalar_like(x, 0));
}

Value import_hard_sigmoid(OpReader& op) {
  return hard_sigmoid(op.input(0), op.real("alpha", 0.2F), op.real("beta", 0.5F));
}

Value import_swish(OpReader& op) {
  const Value x = op.input(0);
  const double alpha = op.real("alpha", 1);
  return alpha == 1 ? apply(Fn::silu, x) : x * sigmoid(x * alpha);
}

Value hard_swish(Value x) { return x * hard_sigmoid(x, 1.0 / 6, 0.5); }
Value mish(Value x) { return x * tanh(softplus(x)); }

Results cast_to(OpReader& op, DataType type) {
  const Rounding rounding{op.flag("saturate", true),
                          choose<double>("round_mode", op.string("round_mode", "up"),
                                         {{"up", 1}, {"nearest", 1.5}, {"down", 2}})};
  if (type.small) return {{cast_to_small(op.input(0), *type.small, rounding), type}};
  // A cast to the type that a value is declared to have is none, and so is no reason to round it.
  const Value x = op.source(0).value;
  return {{op.type_of(0) == type ? x : cast(x, type.dtype), type}};
}

Results import_cast(OpReader& op) {
  return cast_to(op, DataType(element_type(op.attribute("to").integer())));
}

/// The activation of the first input, times the second.
template <Value (*activation)(OpReader&)>
Value gated(OpReader& op) {
  const Value gate = activation(op);
  check(gate.rank() == op.input(1).rank(), "the inputs {} and {} differ in rank", gate.type(),
        op.input(1).type());
  for (int axis = 0; axis < gate.rank(); ++axis) {
    op.graph().require({gate.dim(axis), Requirement::Relation::equal, op.input(1).dim(axis),
                        "the inputs differ in shape"});
  }
  return gate * op.input(1);
}

constexpr Rule kElementwiseRules[] = {
    {"Abs", unary<Fn::abs>},
    {"Acos", unary<Fn::acos>},
    {"Acosh", unary<Fn::acosh>},
    {"Add", binary<Fn::add>},
    {"And", binary<Fn::logical_and>},
    {"Asin", unary<Fn::asin>},
    {"Asinh", unary<Fn::asinh>},
    {"Atan", unary<Fn::atan>},
    {"Atanh", unary<Fn::atanh>},
    {"BitShift", import_bit_shift},
    {"BitwiseAnd", binary<Fn::bitwise_and>},
    {"BitwiseNot", unary<Fn::bitwise_not>},
    {"BitwiseOr", binary<Fn::bitwise_or>},
    {"BitwiseXor", binary<Fn::bitwise_xor>},
    {"Cast", import_cast},
    {"CastLike", [](OpReader& op) { return cast_to(op, op.type_of(1)); }},
    {"Ceil", unary<Fn::ceil>},
    {"Celu", import_celu},
    {"Clip", import_clip},
    {"Cos", unary<Fn::cos>},
    {"Cosh", unary<Fn::cosh>},
    {"Div", binary<Fn::div>},
    {"Elu", [](OpReader& op) { return elu(op.input(0), op.real("alpha", 1)); }},
    {"Equal", binary<Fn::equal>},
    {"Erf", unary<Fn::erf>},
    {"Exp", unary<Fn::exp>},
    {"Expm1", unary<Fn::expm1>},
    {"Floor", unary<Fn::floor>},
    {"GeGLU", gated<import_gelu>},
    {"Gelu", import_gelu},
    {"Greater", mirrored<Fn::less>},
    {"GreaterOrEqual", mirrored<Fn::less_equal>},
    {"HardSigmoid", import_hard_sigmoid},
    {"HardSwish", unary<hard_swish>},
    {"IsInf", import_is_inf},
    {"IsNaN", import_is_nan},
    {"LeakyRelu", import_leaky_relu},
    {"Less", binary<Fn::less>},
    {"LessOrEqual", binary<Fn::less_equal>},
    {"Log", unary<Fn::log>},
    {"Log1p", unary<Fn::log1p>},
    {"Max", variadic<Fn::max>},
    {"Mean", import_mean},
    {"Min", variadic<Fn::min>},
    {"Mish", unary<mish>},
    {"Mod", import_mod},
    {"Mul", binary<Fn::mul>},
    {"Neg", unary<Fn::neg>},
    {"Not", unary<Fn::logical_not>},
    {"Or", binary<Fn::logical_or>},
    {"PRelu", [](OpReader& op) { return leaky_relu(op.input(0), op.input(1)); }},
    {"Pow", import_pow},
    {"Reciprocal", unary<reciprocal>},
    {"Relu", unary<relu>},
    {"Round", unary<Fn::round>},
    {"Selu", import_selu},
    {"Shrink", import_shrink},
    {"Sigmoid", unary<Fn::sigmoid>},
    {"Sign", unary<sign>},
    {"Sin", unary<Fn::sin>},
    {"Sinh", unary<Fn::sinh>},
    {"Softplus", unary<softplus>},
    {"Softsign", unary<softsign>},
    {"Sqrt", unary<Fn::sqrt>},
    {"Sub", binary<Fn::sub>},
    {"Sum", variadic<Fn::add>},
    {"SwiGLU", gated<import_swish>},
    {"Swish", import_swish},
    {"Tan", unary<Fn::tan>},
    {"Tanh", unary<Fn::tanh>},
    {"ThresholdedRelu", import_thresholded_relu},
    {"Where", [](OpReader& op) { return select(op.input(0), op.input(1), op.input(2)); }},
    {"Xor", [](OpReader& op) { return not_equal(op.input(0), op.input(1)); }},
};

}  // namespace

std::span<const Rule> elementwise_rules() { return kElementwiseRules; }

}  // namespace pippin::importer::onnx
