#include "import/arranging.h"
#include "import/ggml/op_reader.h"
#include "import/ggml/rounding.h"
#include "ops/views.h"

namespace pippin::ggml {
namespace {

using Unary = std::function<Value(Value)>;

Unary plain(Fn fn) {
  return [fn](Value x) { return apply(fn, x); };
}

Value hard_sigmoid(Value x) { return importer::clamp((x + 3) / 6, 0, 1); }
Value quick_gelu(Value x, double slope) { return x * importer::sigmoid(x * slope); }

std::map<std::string_view, Unary> unary_ops() {
  return {
      {"ABS", plain(Fn::abs)},
      {"CEIL", plain(Fn::ceil)},
      {"COS", plain(Fn::cos)},
      {"ELU", [](Value x) { return importer::elu(x, 1); }},
      {"EXP", plain(Fn::exp)},
      {"EXPM1", plain(Fn::expm1)},
      {"FLOOR", plain(Fn::floor)},
      {"GELU", plain(Fn::gelu_tanh)},
      {"GELU_ERF", plain(Fn::gelu)},
      {"GELU_QUICK", [](Value x) { return quick_gelu(x, 1.702); }},
      {"HARDSIGMOID", hard_sigmoid},
      {"HARDSWISH", [](Value x) { return x * hard_sigmoid(x); }},
      {"LOG", plain(Fn::log)},
      {"NEG", plain(Fn::neg)},
      {"RELU", relu},
      {"ROUND", round_away},
      {"SGN", plain(Fn::sign)},
      {"SIGMOID", plain(Fn::sigmoid)},
      {"SILU", plain(Fn::silu)},
      {"SIN", plain(Fn::sin)},
      {"SOFTPLUS", importer::softplus},
      {"SQR", [](Value x) { return x * x; }},
      {"SQRT", plain(Fn::sqrt)},
      {"STEP", [](Value x) { return cast(importer::is_above(x, 0), x.dtype()); }},
      {"TANH", plain(Fn::tanh)},
      {"TRUNC", plain(Fn::trunc)},
  };
}

/// What is activated, and its gate: two sources, or the halves of each row of one.
std::pair<Value, Value> glu_operands(const OpReader& op) {
  const Value x = op.input(0);
  if (op.has(1)) return {x, op.input(1)};
  const int64_t width = op.node.ne[0];
  const int64_t start = op.integer(1) != 0 ? width : 0;
  return {narrow(x, 3, start, width), narrow(x, 3, width - start, width)};
}

auto gated(const Unary& activation) {
  return [activation](const OpReader& op) {
    const auto [x, gate] = glu_operands(op);
    return activation(x) * gate;
  };
}

Value swiglu_oai(const OpReader& op) {
  const auto [x, gate] = glu_operands(op);
  const double limit = op.real(3);
  return quick_gelu(minimum(x, scalar_like(x, limit)), op.real(2)) *
         (importer::clamp(gate, -limit, limit) + 1);
}

/// The second operand is repeated to fill the first one's shape.
auto binary(Fn fn) {
  return [fn](const OpReader& op) {
    const Value a = op.input(0);
    const Value b = op.input(1);
    std::vector<Dim> repeats;
    for (int axis = 0; axis < a.rank(); ++axis)
      repeats.push_back(b.dim(axis) == 1 ? 1 : floor_div(a.dim(axis), b.dim(axis)));
    return apply(fn, a, importer::tile(b, repeats));
  };
}

Value scale(const OpReader& op) {
  const Value scaled = op.input(0) * op.real(0);
  return op.real(1) == 0 ? scaled : scaled + op.real(1);
}

Value clamp(const OpReader& op) { return importer::clamp(op.input(0), op.real(0), op.real(1)); }

Value leaky_relu(const OpReader& op) {
  const Value x = op.input(0);
  return importer::leaky_relu(x, scalar_like(x, op.real(0)));
}

}  // namespace

void add_elementwise_ops(OpTable& table) {
  const auto unary = unary_ops();
  for (const auto& [name, function] : unary)
    table[name] = [function = function](const OpReader& op) { return function(op.input(0)); };
  table.insert({
      {"ADD", binary(Fn::add)},
      {"CLAMP", clamp},
      {"DIV", binary(Fn::div)},
      {"GEGLU", gated(unary.at("GELU"))},
      {"GEGLU_ERF", gated(unary.at("GELU_ERF"))},
      {"GEGLU_QUICK", gated(unary.at("GELU_QUICK"))},
      {"LEAKY_RELU", leaky_relu},
      {"MUL", binary(Fn::mul)},
      {"REGLU", gated(unary.at("RELU"))},
      {"SCALE", scale},
      {"SUB", binary(Fn::sub)},
      {"SWIGLU", gated(unary.at("SILU"))},
      {"SWIGLU_OAI", swiglu_oai},
  });
}

}  // namespace pippin::ggml
