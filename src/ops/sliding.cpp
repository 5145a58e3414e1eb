#include "ops/sliding.h"

#include "ir/typing.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/product_shapes.h"
#include "ops/reductions.h"
#include "ops/views.h"

namespace pippin {
namespace {

constexpr int64_t kMaxStep = int64_t{1} << 31;

Attributes with_sliding(Attributes attributes, Sliding& sliding) {
  attributes.insert(attributes.end(), {{"strides", &sliding.strides},
                                       {"dilations", &sliding.dilations},
                                       {"before", &sliding.before},
                                       {"after", &sliding.after}});
  return attributes;
}

/// The shape of the first operand, with the number of windows along each spatial axis.
Shape slid_shape(const Typing& in, const Sliding& sliding, const Shape& window,
                 const Shape& overhang) {
  const size_t axes = window.size();
  Shape shape = in[0].shape;
  in.require(axes > 0 && shape.size() == axes + 2, "the window and the input differ in rank");
  in.require(sliding.strides.size() == axes && sliding.dilations.size() == axes &&
                 sliding.before.size() == axes && sliding.after.size() == axes &&
                 (overhang.empty() || overhang.size() == axes),
             "strides, dilations and padding need one entry for each spatial axis");
  const auto require_at_most = [&](const Dim& a, const Dim& b, const auto& problem) {
    if (!provably_at_most(a, b)) in.require_at_most(a, b, problem());
  };
  for (size_t axis = 0; axis < axes; ++axis) {
    for (const int64_t step : {sliding.strides[axis], sliding.dilations[axis]}) {
      if (step > 0 && step <= kMaxStep) continue;
      in.require(false, text("strides and dilations must be from 1 to 2^31, not {}", step));
    }
    require_at_most(1, window[axis],
                    [&] { return text("the window is empty ({})", window[axis]); });
    Dim padded = shape[axis + 2];
    for (const Dim& padding :
         {sliding.before[axis], sliding.after[axis], overhang.empty() ? 0 : overhang[axis]}) {
      require_at_most(0, padding, [&] { return text("the padding is negative ({})", padding); });
      padded = padded + padding;
    }
    const Dim extent = sliding.extent(axis, window[axis]);
    require_at_most(extent, padded, [&] {
      return text("the window is larger than the padded input ({} against {})", extent, padded);
    });
    shape[axis + 2] = floor_div(padded - extent, sliding.strides[axis]) + 1;
  }
  return shape;
}

}  // namespace

Attributes Conv::attributes() { return with_sliding({{"groups", &groups}}, sliding); }

Shape conv_shape(const Conv& op, const Typing& in) {
  const auto& [sliding, groups] = op;
  const Shape& weights = in[1].shape;
  in.require(weights.size() >= 3, "the weights have no spatial axis");
  in.require(groups > 0, text("the number of groups must be positive, not {}", groups));
  Shape shape = slid_shape(in, sliding, {weights.begin() + 2, weights.end()}, {});
  in.require_equal(shape[1], weights[1] * groups, "the weights take another number of channels");
  in.require_equal(
      floor_div(weights[0], groups) * groups, weights[0],
      text("the groups do not divide the output channels ({} into {})", groups, weights[0]));
  shape[1] = weights[0];
  return shape;
}

Type Conv::infer(const Typing& in) const {
  const Shape shape = conv_shape(*this, in);
  return {in.float_dtype(), shape};
}

void Conv::evaluate(const Evaluation& e) const {
  const Extents& x_shape = e.operands[0].shape;
  const Extents& w_shape = e.operands[1].shape;
  Axes order = all_axes(x_shape.size());  // Channels last, since the inner loop runs along them.
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  const auto reordered = [&](const TensorView& view) {
    return elements_of<double>(
        {view.data, view.dtype, permuted(view.shape, order), permuted(view.strides, order)});
  };
  const std::vector<double> x = reordered(e.operands[0]);
  const std::vector<double> w = reordered(e.operands[1]);
  const Extents x_strides = dense_strides(x_shape, order);
  const Extents w_strides = dense_strides(w_shape, order);
  const Extents before = pippin::evaluate(sliding.before, e.bindings);
  const Extents window = spatial(w_shape);

  int64_t next = 0;
  for_each_index(e.result.shape, [&](const Extents& out) {
    const int64_t first_channel = out[1] / (w_shape[0] / groups) * w_shape[1];
    double sum = 0;
    for_each_index(window, [&](const Extents& tap) {
      int64_t x_at = out[0] * x_strides[0] + first_channel * x_strides[1];
      int64_t w_at = out[1] * w_strides[0];
      bool inside = true;
      for (size_t a = 0; a < tap.size(); ++a) {
        const int64_t at =
            out[a + 2] * sliding.strides[a] + tap[a] * sliding.dilations[a] - before[a];
        inside &= at >= 0 && at < x_shape[a + 2];
        if (inside) x_at += at * x_strides[a + 2];
        w_at += tap[a] * w_strides[a + 2];
      }
      for (int64_t c = 0; c < w_shape[1]; ++c) {
        sum += (inside ? x[x_at + c] : 0) * w[w_at + c];
      }
    });
    write_as(e.result.dtype, e.result.data, next++, sum);
  });
}

Attributes Pool::attributes() {
  return with_sliding(
      {{"kind", Choice(&kind, kKinds)}, {"window", &window}, {"overhang", &overhang}}, sliding);
}

Type Pool::infer(const Typing& in) const {
  const DType dtype = kind == Kind::max ? in.arithmetic_dtype() : in.float_dtype();
  return {dtype, slid_shape(in, sliding, shape_of(window), overhang)};
}

Value Pool::decompose(std::span<const Value> in) const {
  // Pools `axis` of `y` as spatial axis `a`: pads it, lays the windows out along a new axis, and
  // folds that away.
  const auto fold = [&](Reduction reduction, Value y, int axis, size_t a, double padding) {
    y = pad(y, axis, sliding.before[a], sliding.after[a], scalar_like(y, padding));
    y = pad(y, axis, 0, overhang_at(a), scalar_like(y, identity(reduction)));
    y = y.graph().add(Windows{axis, window[a], sliding.strides[a], sliding.dilations[a]}, {y});
    return reduce(reduction, y, {-1}, KeepDims::no);
  };
  const Reduction reduction = kind == Kind::max ? Reduction::max : Reduction::sum;
  Value y = in[0];
  for (size_t a = 0; a < window.size(); ++a) {
    y = fold(reduction, y, static_cast<int>(a) + 2, a, identity(reduction));
  }
  if (kind == Kind::max) return y;

  // A window's count is the product of its counts along each axis.
  Value count = scalar_like(y, 1);
  for (size_t a = 0; a < window.size(); ++a) {
    const Value ones = broadcast_to(scalar_like(y, 1), {in[0].shape()[a + 2]});
    const double padding = kind == Kind::padded_average ? 1 : 0;
    count = unsqueeze(count, {-1}) * fold(Reduction::sum, ones, 0, a, padding);
  }
  return y / count;
}

}  // namespace pippin
