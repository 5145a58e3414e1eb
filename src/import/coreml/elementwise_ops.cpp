// Arithmetic, comparisons, activations and casts.

#include "import/activations.h"
#include "import/coreml/op_reader.h"
#include "import/layers.h"

namespace pippin::importer::coreml {
namespace {

template <Fn fn>
Value unary(OpReader& op) {
  return apply(fn, op.input("x"));
}

template <Value (*function)(Value)>
Value unary(OpReader& op) {
  return function(op.input("x"));
}

template <Fn fn>
Value binary(OpReader& op) {
  const Value x = op.input("x");
  return apply(fn, x, op.input("y"));
}

template <Fn fn>
Value mirrored(OpReader& op) {
  const Value x = op.input("x");
  return apply(fn, op.input("y"), x);
}

Value import_not_equal(OpReader& op) { return not_equal(op.input("x"), op.input("y")); }

/// The operand of `inverse`, `log` and `rsqrt`, which keep it away from zero.
Value plus_epsilon(OpReader& op, double fallback) {
  const double epsilon = op.number("epsilon", fallback);
  return epsilon == 0 ? op.input("x") : op.input("x") + epsilon;
}

Value import_cast(OpReader& op) {
  using enum DType;
  const auto dtype = choose<DType>(
      "dtype", op.string("dtype"),
      {{"bool", boolean},
       {"int8", i8},
       {"uint8", u8},
       {"int16", i16},
       {"uint16", u16},
       {"int32", i32},
       {"fp16", f16},
       {"fp32", f32},
       // The first opsets have these two names, for types that are really 32 bits wide.
       {"int64", i32},
       {"fp64", f32}});
  return cast(op.stored("x"), dtype);
}

Value import_select(OpReader& op) {
  return select(cast(op.input("cond"), DType::boolean), op.input("a"), op.input("b"));
}

Value import_clip(OpReader& op) {
  return clamp(op.input("x"), op.number("alpha"), op.number("beta"));
}

Value import_gelu(OpReader& op) {
  const Value x = op.input("x");
  const std::string_view mode = op.string("mode", "EXACT");
  if (mode == "SIGMOID_APPROXIMATION") return x * sigmoid(x * 1.702);
  return apply(
      choose<Fn>("mode", mode, {{"EXACT", Fn::gelu}, {"TANH_APPROXIMATION", Fn::gelu_tanh}}), x);
}

Value import_leaky_relu(OpReader& op) {
  const Value x = op.input("x");
  return leaky_relu(x, scalar_like(x, op.number("alpha", 0.01)));
}

Value import_clamped_relu(OpReader& op) {
  const Value y = import_leaky_relu(op);
  return minimum(y, scalar_like(y, op.number("beta")));
}

Value import_prelu(OpReader& op) {
  const Value x = op.input("x");
  return leaky_relu(x, per_channel(op.input("alpha"), x));
}

Value import_linear_activation(OpReader& op) {
  return op.input("x") * op.number("alpha") + op.number("beta", 0);
}

Value import_scaled_tanh(OpReader& op) {
  return tanh(op.input("x") * op.number("beta", 1)) * op.number("alpha", 1);
}

Value import_sigmoid_hard(OpReader& op) {
  return hard_sigmoid(op.input("x"), op.number("alpha", 0.2), op.number("beta", 0.5));
}

Value import_softplus_parametric(OpReader& op) {
  const Value x = op.input("x");
  const Value y = softplus(x * per_channel(op.input("beta"), x));
  return y * per_channel(op.input("alpha"), x);
}

Value import_thresholded_relu(OpReader& op) {
  const Value x = op.input("x");
  return select(is_below(x, op.number("alpha", 1)), scalar_like(x, 0), x);
}

Value square(Value x) { return x * x; }
Value exp2(Value x) { return apply(Fn::pow, scalar_like(x, 2), x); }
Value relu6(Value x) { return clamp(x, 0, 6); }

constexpr Rule kElementwiseRules[] = {
    {"abs", unary<Fn::abs>},
    {"acos", unary<Fn::acos>},
    {"add", binary<Fn::add>},
    {"asin", unary<Fn::asin>},
    {"atan", unary<Fn::atan>},
    {"atanh", unary<Fn::atanh>},
    {"cast", import_cast},
    {"ceil", unary<Fn::ceil>},
    {"clamped_relu", import_clamped_relu},
    {"clip", import_clip},
    {"cos", unary<Fn::cos>},
    {"cosh", unary<Fn::cosh>},
    {"elu", [](OpReader& op) { return elu(op.input("x"), op.number("alpha", 1)); }},
    {"equal", binary<Fn::equal>},
    {"erf", unary<Fn::erf>},
    {"exp", unary<Fn::exp>},
    {"exp2", unary<exp2>},
    {"floor", unary<Fn::floor>},
    {"floor_div", binary<Fn::floor_div>},
    {"gelu", import_gelu},
    {"greater", mirrored<Fn::less>},
    {"greater_equal", mirrored<Fn::less_equal>},
    {"inverse", [](OpReader& op) { return reciprocal(plus_epsilon(op, 1e-4)); }},
    {"leaky_relu", import_leaky_relu},
    {"less", binary<Fn::less>},
    {"less_equal", binary<Fn::less_equal>},
    {"linear_activation", import_linear_activation},
    {"log", [](OpReader& op) { return log(plus_epsilon(op, 1e-45)); }},
    {"logical_and", binary<Fn::logical_and>},
    {"logical_not", unary<Fn::logical_not>},
    {"logical_or", binary<Fn::logical_or>},
    {"logical_xor", import_not_equal},
    {"maximum", binary<Fn::max>},
    {"minimum", binary<Fn::min>},
    {"mod", binary<Fn::mod>},
    {"mul", binary<Fn::mul>},
    {"not_equal", import_not_equal},
    {"pow", binary<Fn::pow>},
    {"prelu", import_prelu},
    {"real_div", binary<Fn::div>},
    {"relu", unary<relu>},
    {"relu6", unary<relu6>},
    {"round", unary<Fn::round>},
    {"rsqrt", [](OpReader& op) { return rsqrt(plus_epsilon(op, 1e-12)); }},
    {"scaled_tanh", import_scaled_tanh},
    {"select", import_select},
    {"sigmoid", unary<Fn::sigmoid>},
    {"sigmoid_hard", import_sigmoid_hard},
    {"sign", unary<Fn::sign>},
    {"silu", unary<Fn::silu>},
    {"sin", unary<Fn::sin>},
    {"sinh", unary<Fn::sinh>},
    {"softplus", unary<softplus>},
    {"softplus_parametric", import_softplus_parametric},
    {"softsign", unary<softsign>},
    {"sqrt", unary<Fn::sqrt>},
    {"square", unary<square>},
    {"sub", binary<Fn::sub>},
    {"tan", unary<Fn::tan>},
    {"tanh", unary<Fn::tanh>},
    {"threshold", [](OpReader& op) { return maximum(op.input("x"), op.input("alpha")); }},
    {"thresholded_relu", import_thresholded_relu},
};

}  // namespace

std::span<const Rule> elementwise_rules() { return kElementwiseRules; }

}  // namespace pippin::importer::coreml
