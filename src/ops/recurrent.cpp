#include "ops/recurrent.h"

#include <algorithm>

#include "ir/typing.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/views.h"

namespace pippin {
namespace {

using Vector = std::vector<double>;

double activate(Activation activation, double x) {
  switch (activation) {
    case Activation::sigmoid: return 1 / (1 + std::exp(-x));
    case Activation::tanh: return std::tanh(x);
    case Activation::relu: return std::max(x, 0.0);
    case Activation::hard_sigmoid: return std::clamp(0.2 * x + 0.5, 0.0, 1.0);
    case Activation::linear: break;
  }
  return x;
}

double element(const TensorView& view, const Extents& index) {
  return read_as<double>(view.dtype, view.data, offset_of(index, view.strides));
}

/// One step of one sequence. Gates go by their number in `Recurrent::places`.
struct Transition {
  const Recurrent& op;
  const Evaluation& e;
  int64_t step;
  int64_t row;
  int64_t units = e.result.shape.back();

  Vector state(int64_t part) const {
    Vector values;
    for (int64_t j = 0; j < units; ++j) values.push_back(element(e.result, {part, step, row, j}));
    return values;
  }
  void set_next(int64_t part, int64_t j, double value) const {
    const int64_t offset = offset_of({part, step + 1, row, j}, e.result.strides);
    write_as(e.result.dtype, e.result.data, offset, value);
  }
  double x(int gate, int64_t j) const {
    return element(e.operands[0], {step, row, op.places[gate], j});
  }
  double weighted(const Vector& h, int gate, int64_t j) const {
    double sum = 0;
    for (int64_t k = 0; k < units; ++k)
      sum += h[k] * element(e.operands[1], {op.places[gate], k, j});
    return sum;
  }
  bool has_terms() const { return e.operands.size() == 4; }
  double term(int gate, int64_t j) const { return element(e.operands[3], {op.places[gate], j}); }

  void rnn() const {
    const Vector h = state(0);
    for (int64_t j = 0; j < units; ++j) {
      set_next(0, j, activate(op.candidate, x(0, j) + weighted(h, 0, j)));
    }
  }

  void gru() const {
    const Vector h = state(0);
    const auto biased = [&](const Vector& from, int gate, int64_t j) {
      return weighted(from, gate, j) + (has_terms() ? term(gate, j) : 0);
    };
    const auto opening = [&](int gate, int64_t j) {
      return activate(op.gate, x(gate, j) + biased(h, gate, j));
    };
    Vector reset = h;
    for (int64_t j = 0; j < units; ++j) reset[j] *= opening(0, j);
    for (int64_t j = 0; j < units; ++j) {
      const double past =
          op.cell == Cell::gru ? biased(reset, 2, j) : opening(0, j) * biased(h, 2, j);
      const double n = activate(op.candidate, x(2, j) + past);
      set_next(0, j, n + opening(1, j) * (h[j] - n));
    }
  }

  void lstm() const {
    const Vector h = state(0);
    const Vector cells = state(1);
    for (int64_t j = 0; j < units; ++j) {
      double c = cells[j];
      const auto opening = [&](int gate) {
        const double peeped = has_terms() ? term(gate, j) * c : 0;
        return activate(op.gate, x(gate, j) + weighted(h, gate, j) + peeped);
      };
      const double z = activate(op.candidate, x(3, j) + weighted(h, 3, j));
      c = std::clamp(opening(1) * c + opening(0) * z, -op.clip, op.clip);
      set_next(1, j, c);
      set_next(0, j, opening(2) * activate(op.output, c));
    }
  }
};

}  // namespace

Type Recurrent::infer(const Typing& in) const {
  const Axes all = all_axes(gates());
  in.require(std::is_permutation(places.begin(), places.end(), all.begin(), all.end()) &&
                 (cell != Cell::lstm || places[3] == 3),
             "the gates' places are not valid");
  in.require(clip >= 0, "the bound to clip at is negative");
  in.require(in[0].rank() == 4, "expected the input to have four axes");
  in.require(cell != Cell::rnn || in.size() == 3, "a plain cell takes no terms");

  const Dim& batch = in[0].shape[1];
  const Dim& units = in[0].shape[3];
  const auto require_shape = [&](size_t operand, const Shape& shape, std::string_view problem) {
    in.require(in[operand].shape.size() == shape.size(), problem);
    for (size_t a = 0; a < shape.size(); ++a)
      in.require_equal(in[operand].shape[a], shape[a], problem);
  };
  in.require_equal(in[0].shape[2], gates(), "the input does not fit the gates");
  require_shape(1, {gates(), units, units}, "the recurrent weights do not fit the input");
  require_shape(2, {parts(), batch, units}, "the first state does not fit the input");
  if (in.size() == 4) require_shape(3, {3, units}, "the terms do not fit the input");
  return {in.float_dtype(), {parts(), in[0].shape[0] + 1, batch, units}};
}

void Recurrent::evaluate(const Evaluation& e) const {
  const Extents& strides = e.result.strides;
  copy_elements(e.operands[2],
                view_at(e.result, {e.operands[2].shape, {strides[0], strides[2], strides[3]}}));
  for_each_index(leading(e.operands[0].shape, 2), [&](const Extents& index) {
    const Transition transition{*this, e, index[0], index[1]};
    if (cell == Cell::rnn) return transition.rnn();
    return cell == Cell::lstm ? transition.lstm() : transition.gru();
  });
}

std::vector<Value> recurrent(const Recurrent& op, Value x, const RecurrentWeights& weights,
                             const std::vector<Value>& state) {
  check(x.rank() == 3, "expected [steps, batch, features], but found {}", x.type());
  check(weights.input.rank() == 2 && weights.recurrent.rank() == 2,
        "expected the weights to be matrices, but found {} and {}", weights.input.type(),
        weights.recurrent.type());
  const Dim& units = weights.recurrent.dim(1);
  Value projected = matmul(x, transpose(weights.input));
  if (weights.bias) projected = projected + weights.bias;
  std::vector<Value> parts;
  for (const Value part : state) parts.push_back(unsqueeze(part, {0}));

  std::vector<Value> operands{reshape(projected, {x.dim(0), x.dim(1), op.gates(), units}),
                              transpose(reshape(weights.recurrent, {op.gates(), units, units})),
                              concat(parts, 0)};
  if (weights.terms) operands.push_back(reshape(weights.terms, {3, units}));
  const Value history = x.graph().add(op, operands);
  for (int i = 0; i < op.parts(); ++i) parts[i] = squeeze(narrow(history, 0, i, 1), {0});
  return parts;
}

}  // namespace pippin
