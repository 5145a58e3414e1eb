#include "support/random_graph.h"

#include "ops/ops.h"
#include "support/graph_copy.h"

namespace pippin::test {
namespace {

bool is_exact(Fn fn, DType dtype) {
  using enum Fn;
  constexpr std::array kRoundedOnce = {neg,   abs,  sign,     floor, ceil, round,
                                       trunc, sqrt, add,      sub,   mul,  div,
                                       min,   max,  copysign, equal, less, less_equal};
  return !is_float(dtype) || std::count(kRoundedOnce.begin(), kRoundedOnce.end(), fn) > 0;
}

class Generator {
 public:
  Generator(Menu menu, uint64_t seed)
      : menu_(menu), random_(seed), most_elements_(seed % 16 == 15 ? 60'000 : 1'500) {}

  Sample generate() {
    Shape shape;
    do {
      shape.assign(random_.between(0, 4), 1);
      for (Dim& dim : shape) dim = size();
    } while (!fits(shape) || (most_elements_ > 10'000 && count(shape) < 10'000));
    values_.push_back(input(any_dtype(), shape));

    for (int64_t left = random_.between(1, 14); left > 0; --left) {
      const Value value = step(random_.one_in(4) ? random_.pick(values_) : values_.back());
      if (fits(value.shape())) values_.push_back(value);
    }
    graph_.output("last", values_.back());
    for (int64_t i = random_.below(4); i > 0; --i) {
      graph_.output(text("y{}", i), random_.pick(values_));
    }
    return {copy_of(graph_), inputs_};
  }

 private:
  Value step(Value x) {
    using Step = Value (Generator::*)(Value);
    using G = Generator;
    if (x.rank() == 0 && random_.one_in(2)) x = broadcast(x);
    if (x.rank() == 0 || random_.below(5) < 2) return arithmetic(x);
    if (menu_ == Menu::layers && random_.one_in(2)) {
      return (this->*random_.pick<Step>({&G::reduce, &G::normalise, &G::normalise, &G::rotate,
                                         &G::multiply, &G::multiply, &G::slide, &G::attend}))(x);
    }
    if (menu_ == Menu::exact && random_.one_in(4)) return reduce(x);
    return (
        this->*random_.pick<Step>({&G::transpose, &G::reshape, &G::broadcast, &G::slice, &G::slice,
                                   &G::windows, &G::concat, &G::concat, &G::gather}))(x);
  }

  // Sizes and operands.

  int64_t known(const Dim& dim) const { return dim.evaluate(sizes_); }
  int64_t count(const Shape& shape) const { return element_count(evaluate(shape, sizes_)); }
  int any_axis(Value x) { return random_.one_in(3) ? x.rank() - 1 : random_.below(x.rank()); }

  /// An empty axis counts as 1, since a reduction would make it so.
  bool fits(const Shape& shape) const {
    int64_t product = 1;
    for (const Dim& dim : shape) product *= std::max<int64_t>(known(dim), 1);
    return shape.size() <= 6 && product <= most_elements_;
  }

  Dim symbol(int64_t value) {
    const std::string name = text("n{}", sizes_.size());
    sizes_[name] = value;
    return Dim::symbol(name);
  }

  Dim size() {
    int64_t value = random_.one_in(40) ? 0 : random_.pick({1, 2, 3, 4, 6, 8, 17, 32, 70});
    if (most_elements_ > 10'000 && random_.one_in(6)) value = random_.between(100, 12'000);
    return random_.one_in(4) ? symbol(value) : value;
  }

  DType any_dtype() {
    return menu_ == Menu::layers || random_.one_in(2) ? f32 : static_cast<DType>(random_.below(13));
  }

  Tensor elements(DType dtype, const Shape& shape) {
    const bool is_tame = menu_ == Menu::layers || random_.one_in(2);
    return (is_tame ? random_tensor : awkward_tensor)(random_, dtype, evaluate(shape, sizes_));
  }

  Value input(DType dtype, Shape shape) {
    for (Dim& dim : shape) {
      if (!dim.is_constant() && !dim.as_symbol()) dim = symbol(known(dim));
    }
    inputs_.push_back(elements(dtype, shape));
    return graph_.input(text("x{}", inputs_.size()), {dtype, shape});
  }

  /// An input or a constant, which may be stored narrow.
  Value source(DType dtype, const Shape& shape) {
    const DType stored = dtype == f32 ? random_.pick({f32, f32, f32, f16, bf16}) : dtype;
    const bool is_constant = static_extents(shape) && random_.one_in(2);
    const Value value =
        is_constant ? graph_.constant(elements(stored, shape)) : input(stored, shape);
    if (stored == dtype && fits(shape)) values_.insert(values_.begin(), value);
    return cast(value, dtype);
  }

  /// Something that broadcasts to `shape`: an earlier value, positions, or a new source.
  Value partner(DType dtype, const Shape& shape) {
    const auto suits = [](const Dim& from, const Dim& to) { return from == 1 || from == to; };
    for (int tries = 0; tries < 2; ++tries) {
      const Value earlier = random_.pick(values_);
      const Shape& own = earlier.shape();
      if (own.size() <= shape.size() &&
          std::equal(own.rbegin(), own.rend(), shape.rbegin(), suits)) {
        return cast(earlier, dtype);
      }
    }
    if (menu_ != Menu::layers && !shape.empty() && random_.one_in(8)) {
      const Dim& last = shape.back();
      return cast(random_.one_in(2) ? iota(graph_, last) : dim_value(graph_, last), dtype);
    }
    Shape own(shape.begin() + (random_.one_in(2) ? 0 : random_.below(shape.size() + 1)),
              shape.end());
    for (Dim& dim : own) {
      if (random_.one_in(4)) dim = random_.one_in(6) ? symbol(1) : 1;
    }
    return source(dtype, own);
  }

  // Elementwise ops.

  Value arithmetic(Value x) {
    using enum Fn;
    if (menu_ == Menu::layers) {
      return applied(random_.pick({neg, abs, tanh, erf, sigmoid, silu, gelu, gelu_tanh, add, add,
                                   add, sub, mul, mul, min, max}),
                     x);
    }
    switch (random_.below(8)) {
      case 0: return cast(x, any_dtype());
      case 1: return mark(cast(x, f32), random_.pick({f16, bf16}));
      case 2: {
        const Value condition = partner(boolean, x.shape());
        return select(condition, x, partner(x.dtype(), x.shape()));
      }
      default: break;
    }
    for (DType dtype = widened(x.dtype());;) {
      const auto fn = static_cast<Fn>(random_.below(kFns.size()));
      if (info(fn).accepts(dtype) && (menu_ != Menu::exact || is_exact(fn, dtype))) {
        return applied(fn, cast(x, dtype));
      }
      if (random_.one_in(16)) dtype = widened(any_dtype());
    }
  }

  Value applied(Fn fn, Value x) {
    if (info(fn).arity == 1) return apply(fn, x);
    Value y = partner(x.dtype(), x.shape());
    if (random_.one_in(2)) std::swap(x, y);
    // The sign of a NaN is anyone's choice.
    if (fn == Fn::copysign) y = select(apply(Fn::equal, y, y), y, scalar_like(y, 1));
    return apply(fn, x, y);
  }

  // Views and movement.

  Value transpose(Value x) { return graph_.add(Transpose{random_.permutation(x.rank())}, {x}); }

  /// Merges two axes, or splits one.
  Value reshape(Value x) {
    Shape shape = x.shape();
    const auto axis = shape.begin() + any_axis(x);
    if (axis != shape.begin() && random_.one_in(2)) {
      axis[-1] = axis[-1] * *axis;
      shape.erase(axis);
    } else {
      const int64_t factor = random_.between(2, 4);
      const int64_t outer = known(*axis) % factor == 0 ? factor : 1;
      *axis = floor_div(*axis, outer);
      shape.insert(axis + random_.below(2), outer);
    }
    return graph_.add(Reshape{shape}, {x});
  }

  Value broadcast(Value x) {
    Shape shape = x.shape();
    if (std::count(shape.begin(), shape.end(), Dim(1)) == 0) shape.insert(shape.begin(), 1);
    for (Dim& dim : shape) {
      if (dim == 1) dim = random_.one_in(3) ? symbol(random_.between(1, 3)) : random_.between(1, 5);
    }
    // A symbol exists only if some input has it.
    Shape symbols;
    std::copy_if(shape.begin(), shape.end(), std::back_inserter(symbols),
                 [](const Dim& dim) { return dim.as_symbol().has_value(); });
    if (!symbols.empty()) input(u8, symbols);
    return graph_.add(Broadcast{shape}, {x});
  }

  Value slice(Value x) { return slice_along(x, any_axis(x)); }

  Value slice_along(Value x, int axis) {
    const int64_t length = known(x.dim(axis));
    const int64_t step = random_.pick({1, 1, 1, 2, 3, -1, -2});
    std::optional<Dim> low;
    std::optional<Dim> high;
    if (random_.one_in(2)) low = random_.between(0, length / 2);
    if (random_.one_in(2)) high = random_.one_in(2) ? length / 2 + 1 : -random_.between(1, 2);
    return step > 0 ? pippin::slice(x, axis, low, high, step)
                    : pippin::slice(x, axis, high, low, step);
  }

  Value windows(Value x) {
    const Windows op{any_axis(x), random_.between(1, 3), random_.between(1, 2),
                     random_.between(1, 2)};
    return known(x.dim(op.axis)) > (op.size - 1) * op.dilation ? graph_.add(op, {x}) : x;
  }

  Value concat(Value x) {
    const int axis = any_axis(x);
    std::vector<Value> parts = {x};
    for (int64_t left = random_.between(1, 2); left > 0; --left) {
      Shape shape = x.shape();
      shape[axis] = random_.between(0, 3);
      const int64_t kind = random_.below(4);
      const Value part = kind == 0   ? slice_along(x, axis)
                         : kind == 1 ? source(x.dtype(), shape)
                         : kind == 2 ? broadcast_to(partner(x.dtype(), x.shape()), x.shape())
                                     : cast(arithmetic(x), x.dtype());
      parts.insert(parts.begin() + random_.below(parts.size() + 1), part);
    }
    return pippin::concat(parts, axis);
  }

  Value gather(Value x) {
    const int axis = any_axis(x);
    const int64_t length = known(x.dim(axis));
    if (length == 0) return x;
    const auto shape = random_.pick<Extents>({{}, {1}, {5}, {2, 3}});
    std::vector<int64_t> indices(element_count(shape));
    for (int64_t& index : indices) index = random_.between(-length, length - 1);
    return pippin::gather(x, graph_.constant(integers(shape, indices, random_.pick({i32, i64}))),
                          axis);
  }

  // Reductions and layers.

  std::vector<int64_t> some_axes(Value x) {
    if (random_.one_in(2)) return {-1};
    const Axes order = random_.permutation(x.rank());
    return {order.begin(), order.begin() + random_.between(1, x.rank())};
  }

  Value reduce(Value x) {
    using enum Reduction;
    x = cast(x, x.dtype() == boolean ? i32 : widened(x.dtype()));
    const std::vector<int64_t> axes = some_axes(x);
    const auto keep = random_.one_in(3) ? KeepDims::no : KeepDims::yes;
    if (is_integer(x.dtype()))
      return pippin::reduce(random_.pick({sum, product, min, max}), x, axes, keep);
    const Reduction extreme = random_.pick({min, max});
    // Adding zero settles which of the two zeros won.
    if (menu_ == Menu::exact) return pippin::reduce(extreme, x, axes, keep) + 0.0;
    if (count(x.shape()) == 0) return pippin::reduce(sum, x, axes, keep);
    return random_.one_in(2) ? mean(x, axes, keep) : pippin::reduce(extreme, x, axes, keep);
  }

  Value normalise(Value x) {
    constexpr double kEpsilon = 0.25;  // So large that no row is scaled up by more than 2.
    if (random_.one_in(3)) return softmax(x, any_axis(x));
    const std::vector<int64_t> axes = some_axes(x);
    if (random_.one_in(3)) return x / sqrt(mean(x * x, axes, KeepDims::yes) + kEpsilon);
    return (random_.one_in(2) ? rms_norm : layer_norm)(x, axes, kEpsilon);
  }

  Value rotate(Value x) {
    if (known(x.dim(-1)) < 2) return x;
    const int64_t width = known(x.dim(-1)) / random_.pick({2, 2, 3}) * 2;
    if (width == 0) return x;
    Shape angles = x.shape();
    angles.back() = width;
    const Value cos = partner(f32, angles);
    return rope(x, cos, partner(f32, angles), width);
  }

  static double scale_for(int64_t depth) { return 1 / std::sqrt(std::max<double>(depth, 1)); }

  /// A product, one gated by its other half or by a second product, or two side by side.
  Value multiply(Value x) {
    if (x.rank() < 2) x = unsqueeze(x, {0});
    Shape shape = random_.one_in(4) ? batch_axes(x.shape()) : Shape{};
    const Dim columns = random_.pick({1, 4, 16, 17, 70});
    const bool is_transposed = random_.one_in(2);
    shape.insert(shape.end(),
                 {is_transposed ? columns : x.dim(-1), is_transposed ? x.dim(-1) : columns});
    const auto product = [&] {
      const Value weights = source(f32, shape);
      const Value y = matmul(x, is_transposed ? pippin::transpose(weights) : weights);
      return known(x.dim(-1)) > 8 ? y * scale_for(known(x.dim(-1))) : y;
    };
    Value first = product();
    if (known(columns) % 2 == 0 && random_.one_in(3)) {
      if (random_.one_in(2)) first = arithmetic(first);
      const std::vector<Value> halves = split(first, -1, std::vector(2, floor_div(columns, 2)));
      return apply(Fn::silu, halves[0]) * halves[1];
    }
    if (random_.one_in(4)) return apply(Fn::silu, first) * product();
    return random_.one_in(4) ? pippin::concat({first, product()}, any_axis(x)) : first;
  }

  /// A conv or a pool.
  Value slide(Value x) {
    while (x.rank() < 3) x = unsqueeze(x, {0});
    if (x.rank() > 5 || count(x.shape()) == 0) return x;
    Sliding sliding;
    Extents window;
    for (int axis = 2; axis < x.rank(); ++axis) {
      window.push_back(random_.between(1, std::min<int64_t>(known(x.dim(axis)), 3)));
      sliding.strides.push_back(random_.pick({1, 1, 2}));
      sliding.dilations.push_back(1);
      sliding.before.push_back(random_.below(window.back()));
      sliding.after.push_back(random_.below(window.back()));
    }
    if (random_.one_in(3))
      return pool(x, {static_cast<Pool::Kind>(random_.below(3)), window, sliding});
    const int64_t groups = known(x.dim(1)) % 2 == 0 ? random_.between(1, 2) : 1;
    Shape shape = shape_of(window);
    shape.insert(shape.begin(), {groups * random_.pick({1, 3, 8}), known(x.dim(1)) / groups});
    return conv(x, source(f32, shape), {sliding, groups}) *
           scale_for(count(shape) / known(shape[0]));
  }

  Value attend(Value x) {
    if (x.rank() < 2 || known(x.dim(-2)) > 70) return x;
    Shape scores = x.shape();
    scores.back() = x.dim(-2);
    const Value keys = apply(Fn::tanh, broadcast_to(partner(f32, x.shape()), x.shape()));
    const Value bias = random_.one_in(2) ? partner(f32, scores) : Value();
    return attention(x, keys, x, bias, scale_for(known(x.dim(-1))));
  }

  Menu menu_;
  Random random_;
  int64_t most_elements_;
  Graph graph_;
  Bindings sizes_;
  Tensors inputs_;
  std::vector<Value> values_;  // What later steps may use. The last is the newest result.
};

}  // namespace

Sample random_graph(Menu menu, uint64_t seed) { return Generator(menu, seed).generate(); }

}  // namespace pippin::test
