// The op's result holds every state, so the gates of all steps are found again by one matmul each.
// That gives the factors of `RecurrentGradient`, which is all that must go step by step.

#include "ops/gradient.h"
#include "ops/ops.h"
#include "ops/recurrent_gradient.h"

namespace pippin {
namespace {

struct Activated {
  Activated(Activation activation, Value x)
      : y(x), slope(broadcast_to(scalar_like(x, 1), x.shape())) {
    switch (activation) {
      case Activation::sigmoid:
        y = apply(Fn::sigmoid, x);
        slope = y * (1 - y);
        break;
      case Activation::tanh:
        y = apply(Fn::tanh, x);
        slope = 1 - y * y;
        break;
      case Activation::relu:
        y = relu(x);
        slope = apply(Fn::sign, y);
        break;
      case Activation::hard_sigmoid:
        y = minimum(relu(x * 0.2 + 0.5), scalar_like(x, 1));
        slope = apply(Fn::sign, y * (1 - y)) * 0.2;
        break;
      case Activation::linear: break;
    }
  }

  Value y;
  Value slope;
};

/// Values are [steps, batch, units], and gates go by their number in `Recurrent::places`.
class Unwinder {
 public:
  Unwinder(const Recurrent& op, const Backward& step)
      : op_(op), step_(step), steps_(step.x(0).dim(0)), h_(history(0, 0)), seen_(op.gates(), h_) {}

  void run() {
    std::vector<Value> operands = op_.cell == Cell::rnn    ? rnn()
                                  : op_.cell == Cell::lstm ? lstm()
                                                           : gru();
    operands.insert(operands.begin(), {step_.dy, transpose(step_.x(1))});
    const Value all = step_.y.graph().add(RecurrentGradient{op_.cell, op_.places}, operands);
    const Value d_input = narrow(all, 0, 0, steps_);
    step_.add(0, d_input);
    step_.add(2, transpose(narrow(part_of(all, 0, steps_), 1, 0, op_.parts()), {1, 0, 2}));
    to_weights(d_input);
  }

 private:
  static Value part_of(Value x, int axis, const Dim& index) {
    return squeeze(narrow(x, axis, index, 1), {axis});
  }
  Value history(int part, int64_t first) const {
    return narrow(part_of(step_.y, 0, part), 0, first, steps_);
  }
  Value of_gate(size_t operand, int axis, int gate) const {
    return part_of(step_.x(operand), axis, op_.places[gate]);
  }
  bool has_terms() const { return step_.y->operands.size() == 4; }
  Value input(int gate) const { return of_gate(0, 2, gate); }
  Value weighted(int gate) const { return matmul(seen_[gate], of_gate(1, 0, gate)); }

  // Each of these three returns the cell's factors.

  std::vector<Value> rnn() const {
    return {Activated(op_.candidate, weighted(0) + input(0)).slope};
  }

  std::vector<Value> gru() {
    const auto past = [&](int gate) {
      return has_terms() ? weighted(gate) + of_gate(3, 0, gate) : weighted(gate);
    };
    const bool resets_after = op_.cell == Cell::gru_reset_after;
    const Activated r(op_.gate, input(0) + past(0));
    const Activated u(op_.gate, input(1) + past(1));
    if (resets_after) reset_ = r.y;
    if (!resets_after) seen_[2] = r.y * h_;
    const Value past_n = past(2);
    const Activated n(op_.candidate, input(2) + (resets_after ? r.y * past_n : past_n));

    const Value to_r = (resets_after ? past_n : h_) * r.slope;
    const Value to_u = (h_ - n.y) * u.slope;
    const Value to_n = (1 - u.y) * n.slope;
    return {to_r, to_u, to_n, u.y, r.y};
  }

  std::vector<Value> lstm() {
    const Value old_c = history(1, 0);
    const Value c = history(1, 1);
    peeped_ = {old_c, old_c, c};
    const auto with_peephole = [&](Value sum, int gate, Value factor) {
      return has_terms() ? sum + factor * of_gate(3, 0, gate) : sum;
    };
    const auto opening = [&](int gate) {
      return Activated(op_.gate, with_peephole(weighted(gate) + input(gate), gate, peeped_[gate]));
    };
    const Activated i = opening(0);
    const Activated f = opening(1);
    const Activated o = opening(2);
    const Activated z(op_.candidate, weighted(3) + input(3));
    const Activated shown(op_.output, c);
    const auto unclipped = [&](Value x) {
      if (std::isinf(op_.clip)) return x;
      return only_where(apply(Fn::less, apply(Fn::abs, c), scalar_like(c, op_.clip)), x);
    };

    const Value to_i = unclipped(z.y * i.slope);
    const Value to_f = unclipped(old_c * f.slope);
    const Value to_o = shown.y * o.slope;
    const Value to_z = unclipped(i.y * z.slope);
    const Value to_c = with_peephole(o.y * shown.slope, 2, to_o);
    const Value to_old_c = with_peephole(with_peephole(unclipped(f.y), 0, to_i), 1, to_f);
    return {to_i, to_f, to_o, to_z, to_c, to_old_c};
  }

  /// The weights' gradient lies in memory as models store them, with the gates' units first.
  void to_weights(Value d_input) const {
    std::vector<Value> d_weights(op_.gates());
    std::vector<Value> d_terms(3);
    for (int gate = 0; gate < op_.gates(); ++gate) {
      const int place = op_.places[gate];
      const Value d_gate = part_of(d_input, 2, place);
      const Value d_past = gate == 2 && reset_ ? d_gate * reset_ : d_gate;
      d_weights[place] = unsqueeze(summed_outer_product(d_past, seen_[gate]), {0});
      if (!has_terms() || gate == 3) continue;
      const Value each = peeped_.empty() ? d_past : d_past * peeped_[gate];
      d_terms[place] = unsqueeze(reduce(Reduction::sum, each, {0, 1}, KeepDims::no), {0});
    }
    step_.add(1, transpose(concat(d_weights, 0)));
    if (has_terms()) step_.add(3, concat(d_terms, 0));
  }

  const Recurrent& op_;
  const Backward& step_;
  Dim steps_;
  Value h_;                    // Before each step.
  std::vector<Value> seen_;    // What each gate's weights multiply.
  std::vector<Value> peeped_;  // The cells that an LSTM's gates see.
  Value reset_;                // The gate that a GRU applies after its weights.
};

void backward(const Recurrent& op, const Backward& step) { Unwinder(op, step).run(); }

constexpr GradientRule kRecurrentGradients[] = {rule_for<Recurrent, backward>};

}  // namespace

std::span<const GradientRule> recurrent_gradients() { return kRecurrentGradients; }

}  // namespace pippin
