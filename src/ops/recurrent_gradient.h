#pragma once

#include "ops/recurrent.h"

namespace pippin {

/// The loop that takes a gradient back through a recurrent layer. With the states known, each step
/// is linear. The operands are
///
///   the gradient of every state   [parts, 1 + steps, batch, units]
///   the weights, transposed       [gates, units, units]
///   the cell's factors, below     each [steps, batch, units]
///
/// With h and c for the gradients of the state after a step, and the gates' letters for those of
/// their inputs, the step is
///
///   rnn              n = h · to_n;  h = n × weights
///   gru              u = h · to_u;  n = h · to_n;  m = n × weights;  r = m · to_r;
///                    h = (r, u) × weights + h · kept + m · passed
///   gru_reset_after  the same, but m = n, and h = (r, u, m · passed) × weights + h · kept
///   lstm             c = c + h · to_c;  i, f, z = c · (to_i, to_f, to_z);  o = h · to_o;
///                    c = c · to_old_c;  h = (i, f, o, z) × weights
///
/// The result is [steps + 1, batch, gates, units]: the gradient of each step's input, and then, in
/// the first places of one more, that of each part of the first state. The other places are zeros.
struct RecurrentGradient {
  static constexpr std::string_view kName = "recurrent_gradient";
  static constexpr Arity kArity{3, 8};

  /// Where each factor is among the operands. A gate's own is `kToGate` plus its number.
  enum Factor : uint8_t { kToGate = 2, kKept = 5, kPassed, kToCell = 6, kToOldCell };

  Cell cell = Cell::rnn;
  Axes places = {0};  ///< As for `Recurrent`.

  Attributes attributes() {
    return {{"cell", Choice(&cell, Recurrent::kCells)}, {"places", &places}};
  }
  Type infer(const Typing& in) const;
  /// The number of steps must be a constant.
  Value decompose(std::span<const Value> in) const;
  Value unrolled(std::span<const Value> in, int64_t steps) const;

  int gates() const { return Recurrent{cell}.gates(); }
  int parts() const { return Recurrent{cell}.parts(); }
  static const Dim& steps(Value node) { return node.operand(kToGate).dim(0); }
};

}  // namespace pippin
