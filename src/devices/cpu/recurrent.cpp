// The loop of a recurrent layer. Each step is cut into tiles of sequences and units, and a tile
// does all of its gates: their products, and then the cell's arithmetic while the sums are in L1. A
// thread gets the same tiles in every step, so its share of the weights stays in its own cache.

#include "ops/recurrent.h"

#include "devices/cpu/word_packing.h"

namespace pippin::cpu {
namespace {

constexpr int64_t kMostRows = 48;
/// Rows are shared among threads only down to one register tile each.
constexpr int64_t kFewestRows = 6;
/// With few rows, a tile takes several strips, so that each vector loop has about this much to do.
constexpr int64_t kTileElements = 1024;
/// Multiply-adds in a step that pay for handing a share of it to another thread.
constexpr int64_t kProductsForEachThread = 32 << 10;

/// Vector arithmetic on blocks of one size.
struct BlockMaths {
  const KernelSet& kernels;
  int64_t rows;
  int64_t columns;

  void set(const Block& out, Fn fn, const Block& a, const Block& b = {}) const {
    kernels.apply(fn, DType::f32)({out, {a, b}, rows, columns});
  }
  void update(const Block& x, Fn fn, const Block& other) const { set(x, fn, x, other); }
  void update(const Block& x, Fn fn, float other) const { set(x, fn, x, {&other, 0, 0}); }

  void clamp(const Block& x, float low, float high) const {
    update(x, Fn::max, low);
    update(x, Fn::min, high);
  }

  void activate(const Block& out, Activation activation, const Block& x) const {
    const auto with = [&](Fn fn, float other) { set(out, fn, x, {&other, 0, 0}); };
    switch (activation) {
      case Activation::sigmoid: return set(out, Fn::sigmoid, x);
      case Activation::tanh: return set(out, Fn::tanh, x);
      case Activation::relu: return with(Fn::max, 0);
      case Activation::linear: return with(Fn::mul, 1);
      case Activation::hard_sigmoid:
        with(Fn::mul, 0.2F);
        update(out, Fn::add, 0.5F);
        return clamp(out, 0, 1);
    }
  }
};

struct RecurrentKernel {
  const KernelSet& kernels;
  Recurrent op;
  Place x;
  std::optional<Place> terms{};
  Place history{};
  Place reset{};  ///< r · h, for a GRU that multiplies it by the weights.
  Packing packing{};
  const std::byte* constant_weights = nullptr;
  Address packed_weights{};  ///< If they are not constant.

  int threads = 1;
  int64_t bands = 1;   // Of the sequences.
  int64_t groups = 1;  // Of the strips of units.

  int64_t batch() const { return x.shape()[1]; }
  int64_t step_products() const {
    return checked_mul(batch() * op.gates(), checked_mul(packing.depth, packing.columns));
  }
  int64_t sum_pitch() const { return ceil_div(packing.strips(), groups) * kStripColumns; }
  /// A thread's scratch is a block for each gate, and a spare one.
  int64_t block_floats() const { return ceil_div(batch(), bands) * sum_pitch(); }
  int64_t thread_floats() const { return (op.gates() + 1) * block_floats(); }

  void choose_tiles(int most_threads);
  void operator()(const Frame& frame) const;
};

class Tile {
 public:
  Tile(const RecurrentKernel& kernel, const Frame& frame, int thread, int64_t step, int64_t task)
      : kernel_(kernel),
        op_(kernel.op),
        frame_(frame),
        scratch_(reinterpret_cast<float*>(frame.scratch) + thread * kernel.thread_floats()),
        step_(step),
        rows_(even_part(kernel.batch(), kernel.bands, task % kernel.bands)),
        strips_(even_part(kernel.packing.strips(), kernel.groups, task / kernel.bands)),
        units_{strips_.begin * kStripColumns,
               std::min(strips_.end * kStripColumns, kernel.packing.columns)},
        math_{kernel.kernels, rows_.size(), units_.size()} {}

  void rnn() const {
    multiply(state(0, step_), {0, 1});
    math_.update(sums(0), Fn::add, input(0));
    math_.activate(state(0, step_ + 1), op_.candidate, sums(0));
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
    math_.activate(n, op_.candidate, n);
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
    math_.activate(z, op_.candidate, z);
    math_.update(z, Fn::mul, open(0, peeping(0, before)));
    math_.set(c, Fn::mul, before, open(1, peeping(1, before)));
    math_.update(c, Fn::add, z);
    if (const auto bound = static_cast<float>(op_.clip); std::isfinite(bound)) {
      math_.clamp(c, -bound, bound);
    }
    math_.activate(z, op_.output, c);
    math_.set(state(0, step_ + 1), Fn::mul, z, open(2, peeping(2, c)));
  }

 private:
  /// This tile's part of a matrix that starts `offset` elements into a place.
  Block part_of(const Place& place, int64_t offset, int64_t pitch) const {
    auto* matrix = reinterpret_cast<float*>(frame_.at(place)) + offset;
    return {matrix + rows_.begin * pitch + units_.begin, pitch, 1};
  }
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
  Block reset() const { return part_of(kernel_.reset, 0, kernel_.packing.columns); }
  Block sums(int64_t gate) const {
    return {scratch_ + gate * kernel_.block_floats(), kernel_.sum_pitch(), 1};
  }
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
    math_.activate(past, op_.gate, past);
    return past;
  }

  /// Sets the sums of some gates to the whole rows of `h` times their weights.
  void multiply(const Block& h, Range gates) const {
    const Packing& packing = kernel_.packing;
    const std::byte* weights =
        kernel_.constant_weights ? kernel_.constant_weights : frame_.at(kernel_.packed_weights);
    std::array<const float*, kMostRows> rows;
    for (int64_t i = 0; i < rows_.size(); ++i) {
      rows[i] = static_cast<const float*>(h.data) - units_.begin + i * h.pitch;
    }
    const Dot dot = kernel_.kernels.dot(packing.dtype);
    const int64_t pieces = gates.size() * strips_.size();
    for (int64_t i = 0; i < pieces; ++i) {
      // Every other step goes backwards, and so starts with the weights that are still in cache.
      const int64_t piece = step_ % 2 == 0 ? i : pieces - 1 - i;
      const int64_t gate = gates.begin + piece / strips_.size();
      const int64_t strip = strips_.begin + piece % strips_.size();
      const Block out = sums(gate);
      dot({.rows = rows.data(),
           .row_count = rows_.size(),
           .taps = &kOneTap,
           .tap_count = 1,
           .depth = packing.depth,
           .weights = weights + packing.strip_offset(op_.places[gate], strip),
           .weight_pitch = packing.strip_pitch(strip),
           .columns = packing.strip_columns(strip),
           .out = static_cast<float*>(out.data) + (strip - strips_.begin) * kStripColumns,
           .out_pitch = out.pitch,
           .accumulate = false});
    }
  }

  const RecurrentKernel& kernel_;
  const Recurrent& op_;
  const Frame& frame_;
  float* scratch_;
  int64_t step_;
  Range rows_;
  Range strips_;
  Range units_;
  BlockMaths math_;
};

void RecurrentKernel::choose_tiles(int most_threads) {
  threads = static_cast<int>(
      std::clamp<int64_t>(step_products() / kProductsForEachThread, 1, most_threads));
  const int64_t strips = packing.strips();
  const int64_t strips_in_tile = ceil_div(kTileElements, batch() * kStripColumns);
  groups = std::min(strips, round_up(ceil_div(strips, strips_in_tile), threads));
  bands = ceil_div(batch(), kMostRows);
  while (groups * bands % threads != 0 && batch() / (bands + 1) >= kFewestRows) ++bands;
}

void RecurrentKernel::operator()(const Frame& frame) const {
  for (int64_t step = 0; step < x.shape()[0]; ++step) {
    const auto on_each_tile = [&](void (Tile::*phase)() const) {
      parallel(threads, groups * bands, [&](Tasks& own) {
        while (const auto task = own.next())
          (Tile(*this, frame, own.thread(), step, *task).*phase)();
      });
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
  RecurrentKernel kernel{.kernels = binding.machine.kernels,
                         .op = *node.as<Recurrent>(),
                         .x = binder.read_along(node.operand(0), 3)};
  if (node->operands.size() == 4) kernel.terms = binder.read_along(node.operand(3), 1);
  const Place state = binder.read(node.operand(2));
  kernel.history = binder.write_dense(node);
  Place first = kernel.history;
  first.layout.shape = state.shape();
  first.layout.strides = {first.strides()[0], first.strides()[2], first.strides()[3]};
  binder.copy(state, first);
  if (kernel.x.byte_count() == 0) return;

  if (const auto found = binding.packed.find(node->id); found != binding.packed.end()) {
    kernel.packing = found->second.packing;
    kernel.constant_weights = found->second.data.get();
    binder.count_traffic(kernel.packing.bytes());
  } else {
    std::tie(kernel.packing, kernel.packed_weights) = bind_packing(binding, node, Arithmetic::f32);
  }
  if (kernel.op.cell == Cell::gru) {
    kernel.reset = binder.allocate(DType::f32, trailing(state.shape(), 1), {0, 1});
  }
  kernel.choose_tiles(binding.machine.threads);
  const auto products = static_cast<double>(kernel.step_products());
  binder.add({"recurrent", kernel, kernel.threads * kernel.thread_floats() * size_of(DType::f32),
              convert<int64_t>(2 * products * static_cast<double>(kernel.x.shape()[0]))});
}

}  // namespace pippin::cpu
