// RNN, GRU and LSTM.

#include "import/activations.h"
#include "import/arranging.h"
#include "import/onnx/cells.h"
#include "ops/axes.h"
#include "ops/indexing.h"
#include "ops/movement.h"

namespace pippin::importer::onnx {
namespace {

enum Input : uint8_t { kX, kW, kR, kB, kSequenceLens, kInitialH, kInitialC, kP };

/// One direction of a layer.
struct Pass {
  size_t index;
  size_t count;
  bool is_reversed;

  /// Its own part of an input that has one for each direction.
  Value part(Value all, int64_t axis = 0) const {
    return squeeze(split(all, axis, Shape(count, 1))[index], {axis});
  }
};

std::vector<Pass> read_passes(OpReader& op) {
  return choose<std::vector<Pass>>("direction", op.string("direction", "forward"),
                                   {{"forward", {{0, 1, false}}},
                                    {"reverse", {{0, 1, true}}},
                                    {"bidirectional", {{0, 2, false}, {1, 2, true}}}});
}

RecurrentWeights read_weights(OpReader& op, const Recurrent& cell, const Pass& pass) {
  const auto read = [&](std::string_view name, size_t index, int rank) {
    const Value all = op.input(index);
    check(all.rank() == rank, "expected {} to have {} axes, but found {}", name, rank, all.type());
    return within(name, [&] { return pass.part(all); });
  };
  RecurrentWeights weights{read("W", kW, 3), read("R", kR, 3)};
  if (op.has_input(kB)) {
    const Value both = read("B", kB, 2);
    const auto biases = within("B", [&] { return split(both, 0, Shape(2, weights.input.dim(0))); });
    const bool stay_apart = cell.cell == Cell::gru_reset_after;
    weights.bias = stay_apart ? biases[0] : biases[0] + biases[1];
    if (stay_apart) weights.terms = biases[1];
  }
  if (cell.cell == Cell::lstm && op.has_input(kP)) weights.terms = read("P", kP, 2);
  return weights;
}

/// The outputs [steps, batch, units] of one direction, and then each part of its last state.
std::vector<Value> run_pass(OpReader& op, const Recurrent& cell, const Pass& pass, Value x) {
  const Dim& steps = x.dim(0);
  const Dim& batch = x.dim(1);
  const RecurrentWeights weights = read_weights(op, cell, pass);
  const Dim& units = weights.recurrent.dim(1);
  if (op.has("hidden_size")) {
    op.graph().require({units, Requirement::Relation::equal, op.integer("hidden_size", 0),
                        "hidden_size does not match the weights"});
  }
  std::vector<Value> state;
  for (int part = 0; part < cell.parts(); ++part) {
    const Value given = op.optional_input(kInitialH + part);
    state.push_back(given ? pass.part(given, op.flag("layout") ? 1 : 0)
                          : broadcast_to(scalar_like(x, 0), {batch, units}));
  }

  Value lengths = op.optional_input(kSequenceLens);
  if (lengths) lengths = within("sequence_lens", [&] { return reshape(lengths, {batch}); });
  const auto directed = [&](Value sequences) {
    if (!pass.is_reversed) return sequences;
    return lengths ? reverse_sequences(sequences, lengths, 1, 0) : slice(sequences, 0, {}, {}, -1);
  };
  const std::vector<Value> histories =
      run_cell(op, cell, pass.index, pass.count, directed(x), weights, state);

  std::vector<Value> results{directed(narrow(histories[0], 0, 1, steps))};
  if (lengths) {
    const Value is_live = apply(Fn::less, unsqueeze(iota(op.graph(), steps), {1, 2}),
                                unsqueeze(cast(lengths, DType::i64), {1}));
    results[0] = select(is_live, results[0], scalar_like(x, 0));
  }
  for (const Value history : histories) {
    results.push_back(
        lengths ? gather_at(history, {lengths, iota(op.graph(), batch)}, Negative::refused)
                : squeeze(narrow(history, 0, steps, 1), {0}));
  }
  return results;
}

Results import_layer(OpReader& op, const Recurrent& cell) {
  const Value input = op.input(kX);
  check(input.rank() == 3, "expected X to have 3 axes, but found {}", input.type());
  const bool is_batch_first = op.flag("layout");
  const Value x = is_batch_first ? move_axis(input, 0, 1) : input;
  std::vector<std::vector<Value>> outputs(1 + cell.parts());
  for (const Pass& pass : read_passes(op)) {
    const std::vector<Value> results = run_pass(op, cell, pass, x);
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i].push_back(unsqueeze(results[i], {-3}));
  }
  Results results;
  for (const std::vector<Value>& directions : outputs) {
    const Value output = concat(directions, -3);
    results.emplace_back(is_batch_first ? move_axis(output, -2, 0) : output);
  }
  return results;
}

/// ONNX stores the gates as update, reset and candidate.
Results import_gru(OpReader& op) {
  const Cell cell = op.flag("linear_before_reset") ? Cell::gru_reset_after : Cell::gru;
  return import_layer(op, {.cell = cell, .places = {1, 0, 2}});
}

/// ONNX stores the gates as input, output, forget and candidate.
Results import_lstm(OpReader& op) {
  return import_layer(op, {.cell = Cell::lstm, .places = {0, 2, 1, 3}});
}

constexpr Rule kRecurrentRules[] = {
    {"GRU", import_gru},
    {"LSTM", import_lstm},
    {"RNN", [](OpReader& op) { return import_layer(op, {}); }},
};

}  // namespace

std::span<const Rule> recurrent_rules() { return kRecurrentRules; }

}  // namespace pippin::importer::onnx
