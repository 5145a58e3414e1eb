#pragma once

#include <limits>

#include "ir/graph.h"

namespace pippin {

/// With x and h standing for a gate's share of the input and of the state times the weights:
///
///   rnn              h = candidate(x + h)
///   gru              r, u = gate(x + h);  n = candidate(x + (r · state) × weights);
///                    h = n + u · (state - n)
///   gru_reset_after  the same, but n = candidate(x + r · h)
///   lstm             i, f, o = gate(x + h + peephole · c);  z = candidate(x + h);
///                    c = clip(f · c + i · z), which is the c that o sees;  h = o · output(c)
enum class Cell : uint8_t { rnn, gru, gru_reset_after, lstm };

/// `hard_sigmoid` is 0.2 x + 0.5, held between 0 and 1.
enum class Activation : uint8_t { sigmoid, tanh, relu, hard_sigmoid, linear };

/// The loop of a recurrent layer. Its operands are
///
///   the input, already projected   [steps, batch, gates, units]
///   the recurrent weights          [gates, units, units], which the state multiplies from the left
///   the first state                [parts, batch, units]: h, and then an LSTM's c
///   optionally, terms              [3, units]: an LSTM's peepholes, or a GRU's recurrent bias
///
/// The result is every state from the first on, [parts, 1 + steps, batch, units]. So a direction,
/// a last state and a length for each sequence are all views or gathers around it.
struct Recurrent {
  static constexpr std::string_view kName = "recurrent";
  static constexpr Arity kArity{3, 4};
  static constexpr std::array<std::string_view, 4> kCells = {"rnn", "gru", "gru_reset_after",
                                                             "lstm"};
  static constexpr std::array<std::string_view, 5> kActivations = {"sigmoid", "tanh", "relu",
                                                                   "hard_sigmoid", "linear"};

  Cell cell = Cell::rnn;
  /// Where each gate lies in the operands: r, u and n, or i, f, o and z, of which z must be last.
  Axes places = {0};
  Activation gate = Activation::sigmoid;
  Activation candidate = Activation::tanh;
  Activation output = Activation::tanh;
  double clip = std::numeric_limits<double>::infinity();

  Attributes attributes() {
    return {
        {"cell", Choice(&cell, kCells)},           {"places", &places},
        {"gate", Choice(&gate, kActivations)},     {"candidate", Choice(&candidate, kActivations)},
        {"output", Choice(&output, kActivations)}, {"clip", &clip}};
  }
  Type infer(const Typing& in) const;
  void evaluate(const Evaluation& e) const;

  int gates() const { return cell == Cell::rnn ? 1 : cell == Cell::lstm ? 4 : 3; }
  int parts() const { return cell == Cell::lstm ? 2 : 1; }
};

/// A layer's parameters, as models store them.
struct RecurrentWeights {
  Value input;      ///< [gates · units, features]
  Value recurrent;  ///< [gates · units, units]
  Value bias{};     ///< [gates · units], or null.
  Value terms{};    ///< [3 · units], or null.
};

/// Runs a layer over x [steps, batch, features], from the parts of a state, each [batch, units].
/// Returns each part's history, [1 + steps, batch, units].
std::vector<Value> recurrent(const Recurrent& op, Value x, const RecurrentWeights& weights,
                             const std::vector<Value>& state);

}  // namespace pippin
