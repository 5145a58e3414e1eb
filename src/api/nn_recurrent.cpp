// Recurrent layers of traced arrays.

#include "api/promotion.h"
#include "ops/axes.h"
#include "ops/ops.h"
#include "ops/recurrent.h"
#include "pippin/nn.h"

namespace pippin::nn {
namespace {

/// PyTorch has an LSTM's candidate before its output gate, and the op has it last.
Value in_order_of(const Recurrent& op, Value gates, const Dim& units) {
  if (op.cell != Cell::lstm) return gates;
  const std::vector<Value> parts = split(gates, 0, {units * 2, units, units});
  return concat({parts[0], parts[2], parts[1]}, 0);
}

RecurrentWeights weights_of(const Recurrent& op, const CellWeights& given, DType dtype,
                            const Dim& features, const Dim& units) {
  const Dim rows = units * op.gates();
  const auto read = [&](std::string_view name, const std::optional<Array>& x, const Shape& shape) {
    return x ? in_order_of(op, shaped(name, value_as(*x, dtype), shape), units) : Value{};
  };
  RecurrentWeights weights{read("weight_ih", given.weight_ih, {rows, features}),
                           read("weight_hh", given.weight_hh, {rows, units}),
                           read("bias_ih", given.bias_ih, {rows})};
  if (const Value bias = read("bias_hh", given.bias_hh, {rows}); op.cell == Cell::gru_reset_after) {
    weights.terms = bias;
  } else if (bias) {
    weights.bias = weights.bias ? weights.bias + bias : bias;
  }
  if (given.peepholes) {
    check(op.cell == Cell::lstm, "only an LSTM has peepholes");
    weights.terms = shaped("peepholes", value_as(*given.peepholes, dtype), {units * 3});
  }
  return weights;
}

/// Runs every layer and direction over x [steps, batch, features], and returns the last layer's
/// output. Each part of `state` is [cells, batch, units], and comes back as the last state.
Value run_cells(const Recurrent& op, Value x, const std::vector<CellWeights>& cells, DType dtype,
                int64_t directions, std::vector<Value>& state) {
  std::vector<std::vector<Value>> last(state.size());
  std::vector<Value> outputs;
  for (int64_t cell = 0; cell < std::ssize(cells); ++cell) {
    const auto directed = [&](Value steps) {
      return cell % directions == 0 ? steps : slice(steps, 0, {}, {}, -1);
    };
    std::vector<Value> first;
    for (const Value part : state) first.push_back(squeeze(narrow(part, 0, cell, 1), {0}));
    const RecurrentWeights weights = weights_of(op, cells[cell], dtype, x.dim(2), state[0].dim(2));
    const std::vector<Value> histories = recurrent(op, directed(x), weights, first);
    for (size_t i = 0; i < state.size(); ++i)
      last[i].push_back(narrow(histories[i], 0, x.dim(0), 1));
    outputs.push_back(directed(narrow(histories[0], 0, 1, x.dim(0))));
    if (std::ssize(outputs) == directions) x = concat(std::exchange(outputs, {}), 2);
  }
  for (size_t i = 0; i < state.size(); ++i) state[i] = concat(last[i], 0);
  return x;
}

Recurrence run_layer(std::string_view name, const Recurrent& op, const Array& x,
                     const std::vector<CellWeights>& cells, const RecurrentOptions& options) {
  std::vector<Array> operands = options.state;
  operands.insert(operands.begin(), x);
  for (const CellWeights& cell : cells) {
    const auto own =
        present({cell.weight_ih, cell.weight_hh, cell.bias_ih, cell.bias_hh, cell.peepholes});
    operands.insert(operands.end(), own.begin(), own.end());
  }
  std::vector<Array> last_state;
  const Array output = record(name, operands, [&] {
    const int64_t directions = options.bidirectional ? 2 : 1;
    check(!cells.empty() && std::ssize(cells) % directions == 0,
          "expected weights for each layer and direction, but found {} sets", cells.size());
    check(x.rank() == 2 || x.rank() == 3, "expected an input of 2 or 3 axes");
    check(options.state.empty() || std::ssize(options.state) == op.parts(),
          "expected a state of {} arrays, but found {}", op.parts(), options.state.size());
    const DType dtype = floating(promoted(operands));
    const bool is_batched = x.rank() == 3;
    const auto swapped = [&](Value y) { return options.batch_first ? move_axis(y, 0, 1) : y; };
    const Value steps =
        is_batched ? swapped(value_as(x, dtype)) : unsqueeze(value_as(x, dtype), {1});

    const Dim units = static_cast<int64_t>(cells[0].weight_hh.size(-1));
    const Shape state_shape{std::ssize(cells), steps.dim(1), units};
    const Shape given_shape = is_batched ? state_shape : Shape{std::ssize(cells), units};
    std::vector<Value> state(op.parts(), broadcast_to(scalar_like(steps, 0), state_shape));
    for (size_t i = 0; i < options.state.size(); ++i) {
      state[i] =
          reshape(shaped("the state", value_as(options.state[i], dtype), given_shape), state_shape);
    }
    const Value y = run_cells(op, steps, cells, dtype, directions, state);
    for (const Value part : state) last_state.push_back(rounded(reshape(part, given_shape), dtype));
    return rounded(is_batched ? swapped(y) : squeeze(y, {1}), dtype);
  });
  return {output, last_state};
}

}  // namespace

Recurrence rnn_tanh(const Array& x, const std::vector<CellWeights>& cells,
                    const RecurrentOptions& options) {
  return run_layer("rnn", {}, x, cells, options);
}

Recurrence rnn_relu(const Array& x, const std::vector<CellWeights>& cells,
                    const RecurrentOptions& options) {
  return run_layer("rnn", {.candidate = Activation::relu}, x, cells, options);
}

Recurrence gru(const Array& x, const std::vector<CellWeights>& cells,
               const RecurrentOptions& options) {
  return run_layer("gru", {.cell = Cell::gru_reset_after, .places = {0, 1, 2}}, x, cells, options);
}

Recurrence lstm(const Array& x, const std::vector<CellWeights>& cells,
                const RecurrentOptions& options) {
  return run_layer("lstm", {.cell = Cell::lstm, .places = {0, 1, 2, 3}}, x, cells, options);
}

}  // namespace pippin::nn
