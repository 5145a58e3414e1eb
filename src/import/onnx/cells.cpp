#include "import/onnx/cells.h"

#include <algorithm>

#include "base/words.h"
#include "import/activations.h"
#include "import/onnx/loops.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/views.h"

namespace pippin::importer::onnx {
namespace {

struct Function {
  Value (*compute)(Value x, double alpha, double beta);
  std::optional<Activation> native;  // If it has the default parameters.
  int parameters = 0;
  double alpha = 0;
  double beta = 0;

  Value operator()(Value x) const { return compute(x, alpha, beta); }
};

template <Value (*function)(Value)>
Value plain(Value x, double, double) {
  return function(x);
}

Function function_named(std::string_view name) {
  return choose<Function>(
      "an activation", lower_case(name),
      {{"sigmoid", {plain<sigmoid>, Activation::sigmoid}},
       {"tanh", {plain<tanh>, Activation::tanh}},
       {"relu", {plain<relu>, Activation::relu}},
       {"softsign", {plain<softsign>}},
       {"softplus", {plain<softplus>}},
       {"hardsigmoid", {hard_sigmoid, Activation::hard_sigmoid, 2, 0.2F, 0.5F}},
       {"affine",
        {[](Value x, double a, double b) { return x * a + b; }, Activation::linear, 2, 1}},
       {"scaledtanh", {[](Value x, double a, double b) { return tanh(x * b) * a; }, {}, 2, 1, 1}},
       {"elu", {[](Value x, double a, double) { return elu(x, a); }, {}, 1, 1}},
       {"leakyrelu",
        {[](Value x, double a, double) { return leaky_relu(x, scalar_like(x, a)); }, {}, 1, 0.01F}},
       {"thresholdedrelu",
        {[](Value x, double a, double) { return select(is_above(x, a), x, scalar_like(x, 0)); },
         {},
         1,
         1}}});
}

/// Those of all directions. Each that has parameters takes the next ones from their lists.
std::vector<Function> read_functions(OpReader& op, const std::vector<std::string_view>& usual,
                                     size_t directions) {
  std::vector<std::string_view> names;
  for (size_t i = 0; i < directions; ++i) names.insert(names.end(), usual.begin(), usual.end());
  const size_t count = names.size();
  if (op.has("activations")) names = op.attribute("activations").strings();
  // RNN's default names two, even for one direction.
  if (count != 1 || names.size() != 2) check_length("activations", names.size(), count);

  std::vector<Function> functions;
  for (const std::string_view name : names) functions.push_back(function_named(name));
  const auto fill = [&](std::string_view attribute, int place, double Function::* parameter) {
    const auto given = op.has(attribute) ? op.attribute(attribute).reals() : std::vector<float>{};
    auto next = given.begin();
    for (Function& function : functions) {
      if (function.parameters <= place || next == given.end()) continue;
      if (std::exchange(function.*parameter, *next) != *next) function.native.reset();
      ++next;
    }
  };
  fill("activation_alpha", 0, &Function::alpha);
  fill("activation_beta", 1, &Function::beta);
  return functions;
}

/// One step of a cell, in a loop's body. The gates lie side by side, in ONNX's order.
struct Step {
  std::span<const Function> functions;
  double clip;
  Value x;          // Already projected.
  Value recurrent;  // [units, gates · units]
  Value terms;

  Value gate(Value all, int64_t index) const {
    return narrow(all, -1, recurrent.dim(0) * index, recurrent.dim(0));
  }
  Value activate(size_t role, Value sum) const { return functions[role](clamp(sum, -clip, clip)); }

  Objects rnn(Value h) const { return {activate(0, x + matmul(h, recurrent))}; }

  Objects gru(Value h, bool resets_after) const {
    const Value past = terms ? matmul(h, recurrent) + terms : matmul(h, recurrent);
    const Value update = activate(0, gate(x + past, 0));
    const Value reset = activate(0, gate(x + past, 1));
    const Value kept = resets_after ? reset * gate(past, 2) : matmul(reset * h, gate(recurrent, 2));
    const Value candidate = activate(1, gate(x, 2) + kept);
    return {candidate + update * (h - candidate)};
  }

  Objects lstm(Value h, Value c, bool couples_gates) const {
    const Value sums = x + matmul(h, recurrent);
    const auto opening = [&](int64_t index) {
      return activate(0, terms ? gate(sums, index) + gate(terms, index) * c : gate(sums, index));
    };
    const Value input = opening(0);
    c = (couples_gates ? -input + 1 : opening(2)) * c + input * activate(1, gate(sums, 3));
    return {opening(1) * functions[2](c), c};
  }
};

}  // namespace

std::vector<Value> run_cell(OpReader& op, Recurrent cell, size_t direction, size_t directions,
                            Value x, const RecurrentWeights& weights,
                            const std::vector<Value>& state) {
  std::vector<std::string_view> usual{"Tanh"};
  if (cell.cell != Cell::rnn) usual.insert(usual.begin(), "Sigmoid");
  if (cell.cell == Cell::lstm) usual.emplace_back("Tanh");
  const std::vector<Function> all = read_functions(op, usual, directions);
  const std::span functions = std::span(all).subspan(direction * usual.size(), usual.size());
  const double clip = op.real("clip", INFINITY);
  check(clip > 0, "expected clip to be positive, but found {}", clip);
  const bool couples_gates = cell.cell == Cell::lstm && op.flag("input_forget");

  const auto is_native = [](const Function& function) { return function.native.has_value(); };
  if (std::isinf(clip) && !couples_gates && std::ranges::all_of(functions, is_native)) {
    cell.gate = *functions.front().native;
    cell.candidate = *functions[cell.cell == Cell::rnn ? 0 : 1].native;
    cell.output = *functions.back().native;
    return recurrent(cell, x, weights, state);
  }

  Scope& scope = op.scope();
  const Dim& units = weights.recurrent.dim(1);
  const Shape shape{x.dim(1), units};
  Value projected = matmul(x, transpose(weights.input));
  if (weights.bias) projected = projected + weights.bias;
  projected = reshape(projected, {x.dim(0), x.dim(1), units * cell.gates()});
  const std::string_view kept_weights =
      scope.keep(transpose(reshape(weights.recurrent, {units * cell.gates(), units})));
  const std::string_view kept_terms =
      weights.terms ? scope.keep(reshape(weights.terms, {units * 3})) : "";
  Objects first;
  for (const Value part : state) first.emplace_back(reshape(part, shape));

  const Objects results =
      scan(scope, first, {projected}, [&](const Objects& carried, const Objects& slices) {
        const Step step{functions, clip, slices[0].tensor(),
                        scope.translation.lookup(kept_weights).value,
                        weights.terms ? scope.translation.lookup(kept_terms).value : Value{}};
        const Value h = carried[0].tensor();
        const Objects next = cell.cell == Cell::rnn ? step.rnn(h)
                             : cell.cell == Cell::lstm
                                 ? step.lstm(h, carried[1].tensor(), couples_gates)
                                 : step.gru(h, cell.cell == Cell::gru_reset_after);
        return Turn{next, next};
      });
  std::vector<Value> histories;
  for (size_t i = 0; i < first.size(); ++i) {
    histories.push_back(
        concat({unsqueeze(first[i].tensor(), {0}), results[first.size() + i].tensor()}, 0));
  }
  return histories;
}

}  // namespace pippin::importer::onnx
