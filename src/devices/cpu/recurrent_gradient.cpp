// The loop back through a recurrent layer. A tile finds its part of a state's gradient, from all
// the gates of the step after, and at once its part of the gates of the step before. So the threads
// meet once in each step.

#include "ops/recurrent_gradient.h"

#include "devices/cpu/gradient_kernels.h"
#include "devices/cpu/recurrent_tiles.h"

namespace pippin::cpu {
namespace {

using enum RecurrentGradient::Factor;

/// What tiles hand from step to step, each [batch, units].
enum Carried : uint8_t {
  kBypass,      // What goes back beside the weights: an LSTM's c, or a GRU's share of h.
  kPassedEven,  // What a GRU's candidate weights multiply. Other tiles are reading the last one.
  kPassedOdd,
  kCarriedCount,
};

struct RecurrentGradientKernel {
  RecurrentTiling tiling;
  RecurrentGradient op;
  std::vector<Place> in;  // The op's operands, but for the weights.
  Place out;
  Place carried;

  int64_t steps() const { return out.shape()[0] - 1; }
  void operator()(const Frame& frame) const;
};

/// It starts from state `t`, and takes that through step `t - 1`.
class BackwardTile : RecurrentTile {
 public:
  BackwardTile(const RecurrentGradientKernel& kernel, const RecurrentTile& tile, int64_t t)
      : RecurrentTile(tile), kernel_(kernel), op_(kernel.op), t_(t) {}

  void go_back() const {
    find_state();
    if (t_ == 0) return store_state();
    if (op_.cell == Cell::rnn) return to_gate(0, h());
    if (op_.cell == Cell::lstm) return lstm();
    to_gate(1, h());
    to_gate(2, h());
    math_.set(carried(kBypass), Fn::mul, h(), factor(kKept));
    if (op_.cell == Cell::gru) return;
    to_gate(0, gate(2, t_ - 1));
    math_.set(passed(t_ - 1), Fn::mul, gate(2, t_ - 1), factor(kPassed));
  }

  /// The second of the two phases of `Cell::gru`, which needs all the units of the candidate.
  void through_reset() const {
    product(spare(), gate(2, t_ - 1), op_.places[2], {});
    to_gate(0, spare());
    math_.update(spare(), Fn::mul, factor(kPassed));
    math_.update(carried(kBypass), Fn::add, spare());
  }

 private:
  Block h() const { return scratch(0); }
  Block spare() const { return scratch(1); }
  Block own(int part) const {
    const Extents& strides = kernel_.in[0].strides();
    return part_of(kernel_.in[0], part * strides[0] + t_ * strides[1], strides[2]);
  }
  Block factor(int operand) const {
    const Place& place = kernel_.in[operand];
    return part_of(place, (t_ - 1) * place.strides()[0], place.strides()[1]);
  }
  Block result(int place, int64_t step) const {
    const Extents& strides = kernel_.out.strides();
    return part_of(kernel_.out, step * strides[0] + place * strides[2], strides[1]);
  }
  Block gate(int number, int64_t step) const { return result(op_.places[number], step); }
  Block carried(int64_t which) const {
    const Extents& strides = kernel_.carried.strides();
    return part_of(kernel_.carried, which * strides[0], strides[1]);
  }
  Block passed(int64_t step) const { return carried(kPassedEven + step % 2); }

  void to_gate(int number, const Block& from) const {
    math_.set(gate(number, t_ - 1), Fn::mul, from, factor(kToGate + number));
  }

  /// Leaves the gradient of h in its block, and that of c in the bypass.
  void find_state() const {
    if (t_ == kernel_.steps()) {
      math_.copy(own(0), h());
      if (op_.cell == Cell::lstm) math_.copy(own(1), carried(kBypass));
      return;
    }
    // Every other step goes backwards, and so starts with the weights that are still in cache.
    const bool is_backwards = t_ % 2 != 0;
    const int count = op_.cell == Cell::gru ? 2 : op_.gates();
    for (int i = 0; i < count; ++i) {
      const int number = is_backwards ? count - 1 - i : i;
      const bool is_reset = op_.cell == Cell::gru_reset_after && number == 2;
      product(h(), is_reset ? passed(t_) : gate(number, t_), op_.places[number],
              {.accumulates = i > 0, .is_backwards = is_backwards});
    }
    math_.update(h(), Fn::add, own(0));
    if (op_.cell == Cell::lstm) return math_.update(carried(kBypass), Fn::add, own(1));
    if (op_.cell != Cell::rnn) math_.update(h(), Fn::add, carried(kBypass));
  }

  void store_state() const {
    const int64_t last = kernel_.steps();
    math_.copy(h(), result(0, last));
    if (op_.cell == Cell::lstm) math_.copy(carried(kBypass), result(1, last));
    for (int place = op_.parts(); place < op_.gates(); ++place) math_.clear(result(place, last));
  }

  void lstm() const {
    const Block c = carried(kBypass);
    math_.set(spare(), Fn::mul, h(), factor(kToCell));
    math_.update(c, Fn::add, spare());
    for (int number = 0; number < 4; ++number) to_gate(number, number == 2 ? h() : c);
    math_.update(c, Fn::mul, factor(kToOldCell));
  }

  const RecurrentGradientKernel& kernel_;
  const RecurrentGradient& op_;
  int64_t t_;
};

void RecurrentGradientKernel::operator()(const Frame& frame) const {
  for (int64_t t = steps(); t >= 0; --t) {
    tiling.each_tile(frame,
                     [&](const RecurrentTile& tile) { BackwardTile(*this, tile, t).go_back(); });
    if (op.cell != Cell::gru || t == 0) continue;
    tiling.each_tile(
        frame, [&](const RecurrentTile& tile) { BackwardTile(*this, tile, t).through_reset(); });
  }
}

}  // namespace

void bind_recurrent_gradient(const Binding& binding) {
  Binder& binder = binding.binder;
  const Value node = binding.fusion.alone;
  std::vector<Place> in;
  for (const Value operand : node->operands)
    in.push_back(in.size() == 1 ? Place() : binder.read_along(operand, operand.rank() - 1));
  const Place out = binder.write_dense(node);
  if (out.byte_count() == 0) return;

  const int64_t batch = out.shape()[1];
  const RecurrentTiling tiling(binding, batch, /*blocks=*/2);
  const RecurrentGradientKernel kernel{
      tiling, *node.as<RecurrentGradient>(), in, out,
      binder.allocate(DType::f32, {kCarriedCount, batch, out.shape()[3]}, all_axes(3))};
  binder.add(tiling.step("recurrent_gradient", kernel.steps(), kernel));
}

}  // namespace pippin::cpu
