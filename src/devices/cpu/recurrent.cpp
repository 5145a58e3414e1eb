// The loop of a recurrent layer. A tile does all of its gates: their products, and then the cell's
// arithmetic while the sums are in L1.

#include "ops/recurrent.h"

#include "devices/cpu/recurrent_tiles.h"

namespace pippin::cpu {
namespace {

void clamp(const BlockMaths& math, const Block& x, float low, float high) {
  math.update(x, Fn::max, low);
  math.update(x, Fn::min, high);
}

void activate(const BlockMaths& math, const Block& out, Activation activation, const Block& x) {
  const auto with = [&](Fn fn, float other) { math.set(out, fn, x, {&other, 0, 0}); };
  switch (activation) {
    case Activation::sigmoid: return math.set(out, Fn::sigmoid, x);
    case Activation::tanh: return math.set(out, Fn::tanh, x);
    case Activation::relu: return with(Fn::max, 0);
    case Activation::linear: return with(Fn::mul, 1);
    case Activation::hard_sigmoid:
      with(Fn::mul, 0.2F);
      math.update(out, Fn::add, 0.5F);
      return clamp(math, out, 0, 1);
  }
}

struct RecurrentKernel {
  RecurrentTiling tiling;
  Recurrent op;
  Place x;
  std::optional<Place> terms;
  Place history;
  Place reset;  ///< r · h, for a GRU that multiplies it by the weights.

  void operator()(const Frame& frame) const;
};

/// Its scratch is a block for each gate's sums, and a spare one.
class Tile : RecurrentTile {
 public:
  Tile(const RecurrentKernel& kernel, const RecurrentTile& tile, int64_t step)
      : RecurrentTile(tile), kernel_(kernel), op_(kernel.op), step_(step) {}

  void rnn() const {
    multiply(state(0, step_), {0, 1});
    math_.update(sums(0), Fn::add, input(0));
    activate(math_, state(0, step_ + 1), op_.candidate, sums(0));
  }

  /// The first of the two phases of `Cell::gru`. The second needs all of its units.
  void gru_reset() const {
    multiply(state(0, step_), {0, 1});
    math_.set(reset(), Fn::mul, open(0, biased(0)), state(0, step_));
  }

  void gru() const {
    const Block h = state(0, step_);
    const Block n = sums(2);
    if (op_.cell == Cell::gru) {
      multiply(h, {1, 2});
      multiply(reset(), {2, 3});
      biased(2);
    } else {
      multiply(h, {0, 3});
      math_.update(biased(2), Fn::mul, open(0, biased(0)));
    }
    math_.update(n, Fn::add, input(2));
    activate(math_, n, op_.candidate, n);
    math_.set(spare(), Fn::sub, h, n);
    math_.update(spare(), Fn::mul, open(1, biased(1)));
    math_.set(state(0, step_ + 1), Fn::add, n, spare());
  }

  void lstm() const {
    const Block before = state(1, step_);
    const Block c = state(1, step_ + 1);
    const Block z = sums(3);
    multiply(state(0, step_), {0, 4});
    math_.update(z, Fn::add, input(3));
    activate(math_, z, op_.candidate, z);
    math_.update(z, Fn::mul, open(0, peeping(0, before)));
    math_.set(c, Fn::mul, before, open(1, peeping(1, before)));
    math_.update(c, Fn::add, z);
    if (const auto bound = static_cast<float>(op_.clip); std::isfinite(bound)) {
      clamp(math_, c, -bound, bound);
    }
    activate(math_, z, op_.output, c);
    math_.set(state(0, step_ + 1), Fn::mul, z, open(2, peeping(2, c)));
  }

 private:
  Block input(int gate) const {
    const Extents& strides = kernel_.x.strides();
    return part_of(kernel_.x, step_ * strides[0] + op_.places[gate] * strides[2], strides[1]);
  }
  Block state(int part, int64_t step) const {
    const Extents& strides = kernel_.history.strides();
    return part_of(kernel_.history, part * strides[0] + step * strides[1], strides[2]);
  }
  Block term(int gate) const {
    return part_of(*kernel_.terms, op_.places[gate] * kernel_.terms->strides()[0], 0);
  }
  Block reset() const { return part_of(kernel_.reset, 0, kernel_.reset.strides()[0]); }
  Block sums(int64_t gate) const { return scratch(gate); }
  Block spare() const { return sums(op_.gates()); }

  // These three change a gate's sums in place, and return them.

  Block biased(int gate) const {
    if (kernel_.terms) math_.update(sums(gate), Fn::add, term(gate));
    return sums(gate);
  }
  Block peeping(int gate, const Block& c) const {
    if (kernel_.terms) {
      math_.set(spare(), Fn::mul, c, term(gate));
      math_.update(sums(gate), Fn::add, spare());
    }
    return sums(gate);
  }
  Block open(int gate, const Block& past) const {
    math_.update(past, Fn::add, input(gate));
    activate(math_, past, op_.gate, past);
    return past;
  }

  /// Sets the sums of some gates to the whole rows of `h` times their weights.
  void multiply(const Block& h, Range gates) const {
    // Every other step goes backwards, and so starts with the weights that are still in cache.
    const bool is_backwards = step_ % 2 != 0;
    for (int64_t i = 0; i < gates.size(); ++i) {
      const int64_t gate = is_backwards ? gates.end - 1 - i : gates.begin + i;
      product(sums(gate), h, op_.places[gate], {.is_backwards = is_backwards});
    }
  }

  const RecurrentKernel& kernel_;
  const Recurrent& op_;
  int64_t step_;
};

void RecurrentKernel::operator()(const Frame& frame) const {
  for (int64_t step = 0; step < x.shape()[0]; ++step) {
    const auto on_each_tile = [&](void (Tile::*phase)() const) {
      tiling.each_tile(frame,
                       [&](const RecurrentTile& tile) { (Tile(*this, tile, step).*phase)(); });
    };
    if (op.cell == Cell::gru) on_each_tile(&Tile::gru_reset);
    on_each_tile(op.cell == Cell::rnn    ? &Tile::rnn
                 : op.cell == Cell::lstm ? &Tile::lstm
                                         : &Tile::gru);
  }
}

}  // namespace

void bind_recurrent(const Binding& binding) {
  Binder& binder = binding.binder;
  const Value node = binding.fusion.alone;
  const Recurrent& op = *node.as<Recurrent>();
  const Place x = binder.read_along(node.operand(0), 3);
  std::optional<Place> terms;
  if (node->operands.size() == 4) terms = binder.read_along(node.operand(3), 1);
  const Place state = binder.read(node.operand(2));
  const Place history = binder.write_dense(node);
  Place first = history;
  first.layout.shape = state.shape();
  first.layout.strides = {first.strides()[0], first.strides()[2], first.strides()[3]};
  binder.copy(state, first);
  if (x.byte_count() == 0) return;

  const RecurrentTiling tiling(binding, x.shape()[1], op.gates() + 1);
  const Place reset = op.cell == Cell::gru
                          ? binder.allocate(DType::f32, trailing(state.shape(), 1), {0, 1})
                          : Place();
  binder.add(tiling.step("recurrent", x.shape()[0],
                         RecurrentKernel{tiling, op, x, terms, history, reset}));
}

}  // namespace pippin::cpu
