// The op's result holds every state, so the gates of all steps are found again by one matmul. What
// is left to do step by step is linear: a few products with known factors, and a matmul. Those
// steps are unrolled, so the backward graph is for one length of sequence.

#include <algorithm>
#include <functional>

#include "ops/gradient.h"
#include "ops/ops.h"
#include "ops/recurrent.h"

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
      : op_(op),
        step_(step),
        steps_(step.fixed(step.x(0).dim(0))),
        h_(history(step.y, 0, 0)),
        seen_(op.gates(), h_) {
    for (int gate = 0; gate < op.gates(); ++gate)
      weights_.push_back(transpose(of_gate(1, 0, gate)));
  }

  void run() {
    if (steps_ == 0) return step_.add(2, squeeze(step_.dy, {1}));
    const Transition back = op_.cell == Cell::rnn ? rnn() : op_.cell == Cell::lstm ? lstm() : gru();
    State d(op_.parts());
    const auto add_own = [&](int64_t t) {
      for (int part = 0; part < op_.parts(); ++part) {
        const Value own = at(part_of(step_.dy, 0, part), t);
        d[part] = d[part] ? d[part] + own : own;
      }
    };
    std::vector<Value> d_gates(steps_);
    for (int64_t t = steps_ - 1; t >= 0; --t) {
      add_own(t + 1);
      d_gates[t] = back(t, d);
    }
    add_own(0);
    step_.add(2, concat(d, 0));
    to_inputs_and_weights(split(concat(d_gates, 0), 2, Shape(op_.gates(), h_.dim(2))));
  }

 private:
  using State = std::vector<Value>;
  /// Takes the state's gradient back through step `t`, and returns that of the gates' inputs.
  using Transition = std::function<Value(int64_t t, State& d)>;

  static Value part_of(Value x, int axis, int64_t index) {
    return squeeze(narrow(x, axis, index, 1), {axis});
  }
  static Value at(Value x, int64_t t) { return narrow(x, 0, t, 1); }
  Value history(Value states, int part, int64_t first) const {
    return narrow(part_of(states, 0, part), 0, first, steps_);
  }
  Value of_gate(size_t operand, int axis, int gate) const {
    return part_of(step_.x(operand), axis, op_.places[gate]);
  }
  bool has_terms() const { return step_.y->operands.size() == 4; }
  Value input(int gate) const { return narrow(of_gate(0, 2, gate), 0, 0, steps_); }
  Value weighted(int gate) const { return matmul(seen_[gate], of_gate(1, 0, gate)); }

  Transition rnn() const {
    const Value slope = Activated(op_.candidate, input(0) + weighted(0)).slope;
    return [slope, weights = weights_[0]](int64_t t, State& d) {
      const Value d_gate = d[0] * at(slope, t);
      d[0] = matmul(d_gate, weights);
      return d_gate;
    };
  }

  Transition gru() {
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
    const Value weights = concat({weights_.begin(), weights_.end() - (resets_after ? 0 : 1)}, 0);
    return [=, this](int64_t t, State& d) {
      const Value d_u = d[0] * at(to_u, t);
      const Value d_n = d[0] * at(to_n, t);
      const Value d_reset = resets_after ? d_n : matmul(d_n, weights_[2]);
      const Value d_r = d_reset * at(to_r, t);
      const Value passed = d_reset * at(r.y, t);
      const Value kept = d[0] * at(u.y, t);
      d[0] = resets_after ? matmul(concat({d_r, d_u, passed}, 2), weights) + kept
                          : matmul(concat({d_r, d_u}, 2), weights) + (kept + passed);
      return concat({d_r, d_u, d_n}, 2);
    };
  }

  Transition lstm() {
    const Value old_c = history(step_.y, 1, 0);
    const Value c = history(step_.y, 1, 1);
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
    const Value weights = concat(weights_, 0);
    return [=](int64_t t, State& d) {
      const Value d_c = d[1] + d[0] * at(to_c, t);
      const Value d_gates =
          concat({d_c * at(to_i, t), d_c * at(to_f, t), d[0] * at(to_o, t), d_c * at(to_z, t)}, 2);
      d[1] = d_c * at(to_old_c, t);
      d[0] = matmul(d_gates, weights);
      return d_gates;
    };
  }

  void to_inputs_and_weights(const std::vector<Value>& d_gates) const {
    std::vector<Value> d_input(op_.gates());
    std::vector<Value> d_weights(op_.gates());
    std::vector<Value> d_terms(3);
    for (int gate = 0; gate < op_.gates(); ++gate) {
      const int place = op_.places[gate];
      const Value d_past = gate == 2 && reset_ ? d_gates[gate] * reset_ : d_gates[gate];
      d_input[place] = unsqueeze(d_gates[gate], {2});
      d_weights[place] = unsqueeze(summed_outer_product(seen_[gate], d_past), {0});
      if (!has_terms() || gate == 3) continue;
      const Value each = peeped_.empty() ? d_past : d_past * peeped_[gate];
      d_terms[place] = unsqueeze(reduce(Reduction::sum, each, {0, 1}, KeepDims::no), {0});
    }
    step_.add(0, concat(d_input, 2));
    step_.add(1, concat(d_weights, 0));
    if (has_terms()) step_.add(3, concat(d_terms, 0));
  }

  const Recurrent& op_;
  const Backward& step_;
  int64_t steps_;
  Value h_;                     // Before each step.
  std::vector<Value> seen_;     // What each gate's weights multiply.
  std::vector<Value> weights_;  // Each gate's, transposed.
  std::vector<Value> peeped_;   // The cells that an LSTM's gates see.
  Value reset_;                 // The gate that a GRU applies after its weights.
};

void backward(const Recurrent& op, const Backward& step) { Unwinder(op, step).run(); }

constexpr GradientRule kRules[] = {rule_for<Recurrent, backward>};

}  // namespace

std::span<const GradientRule> recurrent_gradients() { return kRules; }

}  // namespace pippin
