// Recurrent layers.

#include <cctype>

#include "base/words.h"
#include "import/coreml/op_reader.h"
#include "ops/movement.h"
#include "ops/recurrent.h"
#include "ops/views.h"

namespace pippin::importer::coreml {
namespace {

enum class Direction : uint8_t { forward, reverse, both };

Direction direction_of(OpReader& op) {
  using enum Direction;
  return choose<Direction>("direction", op.string("direction", "forward"),
                           {{"forward", forward}, {"reverse", reverse}, {"bidirectional", both}});
}

/// No op has parameters for its activations, so `scaled_tanh` scales by 1.
Activation activation_of(OpReader& op, std::string_view parameter, std::string_view fallback) {
  const std::string word = lower_case(op.string(parameter, fallback));
  return choose<Activation>(parameter, word,
                            {{"sigmoid", Activation::sigmoid},
                             {"tanh", Activation::tanh},
                             {"scaled_tanh", Activation::tanh},
                             {"relu", Activation::relu},
                             {"hard_sigmoid", Activation::hard_sigmoid},
                             {"sigmoid_hard", Activation::hard_sigmoid},
                             {"linear", Activation::linear}});
}

Value reversed(Value x) { return slice(x, 0, {}, {}, -1); }

/// For a packed sequence, coremltools makes a state of zeros whose batch is not the input's.
Value first_state(OpReader& op, std::string_view name) {
  const Value state = op.input(name);
  Value source = state;
  while (source->op.is_view() || source.as<Cast>() || source.as<Mark>()) source = source.operand(0);
  if (scalar_of(source) != 0.0) return state;
  return broadcast_to(scalar_like(state, 0), {op.stored("x").dim(1), state.dim(1)});
}

/// One direction's outputs: the sequence, and then each part of the last state. In reverse too, the
/// sequence is in the order in which the steps were taken.
Results run_layer(OpReader& op, const Recurrent& layer, const RecurrentWeights& weights,
                  const std::vector<Value>& state, Direction direction) {
  check(direction != Direction::both, "only lstm can be bidirectional");
  const Value x = op.input("x");
  const std::vector<Value> histories =
      recurrent(layer, direction == Direction::reverse ? reversed(x) : x, weights, state);
  const Dim& steps = x.dim(0);
  const auto last = [&](Value history) { return narrow(history, 0, steps, 1); };
  Results results{op.flag("output_sequence") ? narrow(histories[0], 0, 1, steps)
                                             : last(histories[0])};
  for (const Value history : histories) results.push_back(squeeze(last(history), {0}));
  return results;
}

Results import_rnn(OpReader& op) {
  return run_layer(op, {.cell = Cell::rnn, .candidate = activation_of(op, "activation", "tanh")},
                   {op.input("weight_ih"), op.input("weight_hh"), op.optional_input("bias")},
                   {first_state(op, "initial_h")}, direction_of(op));
}

/// The gates are stored as reset, new and update.
Results import_gru(OpReader& op) {
  const Recurrent layer{.cell = op.flag("reset_after") ? Cell::gru_reset_after : Cell::gru,
                        .places = {0, 2, 1},
                        .gate = activation_of(op, "recurrent_activation", "sigmoid"),
                        .candidate = activation_of(op, "activation", "tanh")};
  RecurrentWeights weights{op.input("weight_ih"), op.input("weight_hh"),
                           op.optional_input("input_bias"), op.optional_input("bias")};
  // Where no gate scales the recurrent bias, it can be added before the loop.
  if (layer.cell == Cell::gru && !weights.bias) std::swap(weights.bias, weights.terms);
  return run_layer(op, layer, weights, {first_state(op, "initial_h")}, direction_of(op));
}

Results import_lstm(OpReader& op) {
  const Recurrent layer{.cell = Cell::lstm,
                        .places = {0, 1, 2, 3},
                        .gate = activation_of(op, "recurrent_activation", "sigmoid"),
                        .candidate = activation_of(op, "cell_activation", "tanh"),
                        .output = activation_of(op, "activation", "tanh"),
                        .clip = op.number("clip", Recurrent{}.clip)};
  const auto weights = [&](const std::string& suffix) {
    return RecurrentWeights{op.input("weight_ih" + suffix), op.input("weight_hh" + suffix),
                            op.optional_input("bias" + suffix),
                            op.optional_input("peephole" + suffix)};
  };
  const Value h = first_state(op, "initial_h");
  const Value c = first_state(op, "initial_c");
  const Direction direction = direction_of(op);
  if (direction != Direction::both) return run_layer(op, layer, weights(""), {h, c}, direction);

  // The directions lie side by side, and here the backward sequence is in the input's order.
  const Dim units = op.stored("weight_hh").dim(-1);
  const std::vector<Value> hs = split(h, -1, {units, units});
  const std::vector<Value> cs = split(c, -1, {units, units});
  Results results = run_layer(op, layer, weights(""), {hs[0], cs[0]}, Direction::forward);
  Results back = run_layer(op, layer, weights("_back"), {hs[1], cs[1]}, Direction::reverse);
  back[0] = reversed(back[0]);
  for (size_t i = 0; i < results.size(); ++i) results[i] = concat({results[i], back[i]}, -1);
  return results;
}

constexpr Rule kRecurrentRules[] = {
    {"gru", import_gru},
    {"lstm", import_lstm},
    {"rnn", import_rnn},
};

}  // namespace

std::span<const Rule> recurrent_rules() { return kRecurrentRules; }

}  // namespace pippin::importer::coreml
