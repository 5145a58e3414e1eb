#include "ops/recurrent_gradient.h"

#include <algorithm>

#include "ir/typing.h"
#include "ops/ops.h"

namespace pippin {
namespace {

using enum RecurrentGradient::Factor;

Value part_of(Value x, int64_t index) { return squeeze(narrow(x, 0, index, 1), {0}); }

/// Values are [batch, units], and gates go by their number in `places`.
class Unroller {
 public:
  Unroller(const RecurrentGradient& op, std::span<const Value> in) : op_(op), in_(in) {
    std::vector<Value> weights;
    for (const int place : op.places) weights.push_back(part_of(in[1], place));
    if (op.cell == Cell::gru) {
      reset_weights_ = weights.back();
      weights.pop_back();
    }
    weights_ = concat(weights, 0);
  }

  Value run(int64_t steps) {
    std::vector<Value> results(steps + 1);
    for (t_ = steps; t_ > 0;) {
      add_own();
      --t_;
      const auto gates = op_.cell == Cell::rnn ? rnn() : op_.cell == Cell::lstm ? lstm() : gru();
      std::vector<Value> placed(gates.size());
      for (size_t gate = 0; gate < gates.size(); ++gate) placed[op_.places[gate]] = gates[gate];
      results[t_] = concat(placed, 1);
    }
    add_own();
    state_.resize(op_.gates(), broadcast_to(scalar_like(in_[0], 0), state_[0].shape()));
    results[steps] = concat(state_, 1);
    return reshape(concat(results, 0), {steps + 1, in_[0].dim(2), op_.gates(), in_[0].dim(3)});
  }

 private:
  Value factor(int operand) const { return part_of(in_[operand], t_); }

  void add_own() {
    for (int part = 0; part < op_.parts(); ++part) {
      const Value own = part_of(part_of(in_[0], part), t_);
      state_[part] = state_[part] ? state_[part] + own : own;
    }
  }

  std::vector<Value> rnn() {
    const Value n = state_[0] * factor(kToGate);
    state_[0] = matmul(n, weights_);
    return {n};
  }

  std::vector<Value> gru() {
    const Value u = state_[0] * factor(kToGate + 1);
    const Value n = state_[0] * factor(kToGate + 2);
    const Value m = reset_weights_ ? matmul(n, reset_weights_) : n;
    const Value r = m * factor(kToGate);
    const Value passed = m * factor(kPassed);
    const Value kept = state_[0] * factor(kKept);
    state_[0] = reset_weights_ ? matmul(concat({r, u}, 1), weights_) + (kept + passed)
                               : matmul(concat({r, u, passed}, 1), weights_) + kept;
    return {r, u, n};
  }

  std::vector<Value> lstm() {
    const Value c = state_[1] + state_[0] * factor(kToCell);
    std::vector<Value> gates;
    for (int gate = 0; gate < 4; ++gate)
      gates.push_back((gate == 2 ? state_[0] : c) * factor(kToGate + gate));
    state_[1] = c * factor(kToOldCell);
    state_[0] = matmul(concat(gates, 1), weights_);
    return gates;
  }

  const RecurrentGradient& op_;
  std::span<const Value> in_;
  Value weights_;
  Value reset_weights_;  // A candidate's, if they multiply the state after its reset.
  std::vector<Value> state_ = std::vector<Value>(op_.parts());
  int64_t t_ = 0;
};

}  // namespace

Type RecurrentGradient::infer(const Typing& in) const {
  constexpr std::string_view kMismatch = "the operands do not fit one layer";
  const Axes all = all_axes(gates());
  in.require(std::is_permutation(places.begin(), places.end(), all.begin(), all.end()),
             "the gates' places are not valid");
  const size_t last = cell == Cell::rnn ? kToGate : cell == Cell::lstm ? kToOldCell : kPassed;
  in.require(in.size() == last + 1, "these are not the cell's factors");
  in.require(in[kToGate].rank() == 3, "expected factors of [steps, batch, units]");

  const Shape& each = in[kToGate].shape;
  for (size_t operand = 0; operand < in.size(); ++operand) {
    const Shape shape = operand == 0   ? Shape{parts(), each[0] + 1, each[1], each[2]}
                        : operand == 1 ? Shape{gates(), each[2], each[2]}
                                       : each;
    in.require(in[operand].shape.size() == shape.size(), kMismatch);
    for (size_t a = 0; a < shape.size(); ++a)
      in.require_equal(in[operand].shape[a], shape[a], kMismatch);
  }
  return {in.float_dtype(), {each[0] + 1, each[1], gates(), each[2]}};
}

Value RecurrentGradient::decompose(std::span<const Value> in) const {
  const Dim& count = in[kToGate].dim(0);
  check(count.is_constant(), "the gradient of a recurrent layer needs a fixed length of sequence");
  return unrolled(in, count.value());
}

Value RecurrentGradient::unrolled(std::span<const Value> in, int64_t steps) const {
  return Unroller(*this, in).run(steps);
}

}  // namespace pippin
