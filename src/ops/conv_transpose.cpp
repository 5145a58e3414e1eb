// Along an axis of stride s, the outputs p, p + s, p + 2s, ... are phase p. They all take the same
// taps of the window, so each phase is an ordinary convolution with a part of the weights, and no
// zero is ever inserted or multiplied.

#include "ops/conv_transpose.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "ops/axes.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/views.h"

namespace pippin {
namespace {

/// A phase with fewer output channels in a group than this leaves most of a vector unused.
constexpr int64_t kFewestChannels = 16;
/// Beyond this, convolutions that each read the whole input cost more than rearranging weights.
constexpr int64_t kMostSeparatePhases = 64;
constexpr int64_t kMaxPhases = 4096;
constexpr int64_t kMaxWindow = int64_t{1} << 31;

Value reversed(Value x, int axis) { return x.dim(axis) == 1 ? x : slice(x, axis, {}, {}, -1); }

/// [channels, outputs / groups, ...] to [outputs, channels / groups, ...].
Value swap_channels(Value weights, int64_t groups) {
  const auto with_window = [&](Shape shape) {
    shape.insert(shape.end(), weights.shape().begin() + 2, weights.shape().end());
    return shape;
  };
  const Dim channels = floor_div(weights.dim(0), groups);
  const Value grouped = reshape(weights, with_window({groups, channels, weights.dim(1)}));
  return reshape(move_axis(grouped, 2, 1), with_window({weights.dim(1) * groups, channels}));
}

class TransposedConv {
 public:
  TransposedConv(const Conv& forward, const Extents& window, Shape sizes, Value bias, bool is_thin)
      : sliding_(forward.sliding),
        groups_(forward.groups),
        window_(window),
        sizes_(std::move(sizes)),
        bias_(bias),
        channel_axis_(is_thin && 2 * window.size() + 3 <= kMaxRank ? 1 : -1) {}

  /// One convolution for each phase, on a view of the weights. Each writes its own pixels of the
  /// result.
  Value by_phases(Value x, Value weights) const {
    const Value blocks = phases_from(0, x, weights, {.strides = ones()});
    Shape shape{x.dim(0)};
    for (int a = 0; a < axes(); ++a) shape.push_back(steps(a) * sliding_.strides[a]);
    shape.insert(channel_axis_ == 1 ? shape.begin() + 1 : shape.end(), weights.dim(1) * groups_);
    Value y = move_axis(reshape(blocks, shape), channel_axis_, 1);
    for (int a = 0; a < axes(); ++a) y = narrow(y, a + 2, 0, sizes_[a]);
    return y;
  }

  /// Whether every phase takes as many taps as any other, which `at_once` needs.
  bool has_even_phases() const {
    for (int a = 0; a < axes(); ++a) {
      const int64_t stride = sliding_.strides[a];
      if (window_[a] % stride != 0 || (stride > 1 && sliding_.dilations[a] > 1)) return false;
    }
    return true;
  }

  /// One convolution, whose output channels are (group, phase, channel).
  Value at_once(Value x, Value weights) const {
    const Dim outputs = weights.dim(1);
    Shape taps{weights.dim(0), outputs * element_count(sliding_.strides)};
    Shape cut{weights.dim(0), outputs};
    std::vector<int64_t> order{0};
    Sliding full{ones(), sliding_.dilations, {}, {}};
    for (int a = 0; a < axes(); ++a) {
      taps.emplace_back(window_[a] / sliding_.strides[a]);
      cut.insert(cut.end(), {taps.back(), sliding_.strides[a]});
      order.push_back(2 * a + 3);
      full.before.push_back(full.extent(a, taps.back()) - 1);
    }
    full.after = full.before;
    order.push_back(1);
    weights = reshape(weights, cut);
    for (int a = 0; a < axes(); ++a) {
      weights = reversed(weights, 2 * a + 2);
      order.push_back(2 * a + 2);
    }
    weights = swap_channels(reshape(transpose(weights, order), taps), groups_);
    return biased(cropped(interleaved(conv(x, weights, {full, groups_}), outputs)));
  }

 private:
  int axes() const { return static_cast<int>(window_.size()); }
  Extents ones() const { return std::vector<int64_t>(axes(), 1); }
  /// How many outputs each phase has along an axis.
  Dim steps(int a) const { return ceil_div(sizes_[a], sliding_.strides[a]); }

  Value biased(Value y) const { return bias_ ? y + bias_ : y; }

  /// All the phases along axis `a` and later ones, of the one phase along earlier axes that the
  /// other arguments describe. The result is [batch, (steps, phases)...], with the channels.
  Value phases_from(int a, Value x, Value weights, const Sliding& chosen) const {
    if (a == axes()) {
      const Value y = biased(conv(x, swap_channels(weights, groups_), {chosen, groups_}));
      return reshape(move_axis(y, 1, channel_axis_), block_shape(a, x, weights));
    }
    std::vector<Value> phases;
    for (int64_t p = 0; p < sliding_.strides[a]; ++p) {
      phases.push_back(phase(a, checked_add(p, sliding_.before[a].value()), x, weights, chosen));
    }
    return concat(phases, 2 * a + (channel_axis_ == 1 ? 3 : 2));
  }

  /// The phase that starts at position `start` of the uncropped result.
  Value phase(int a, int64_t start, Value x, Value weights, Sliding chosen) const {
    const int64_t stride = sliding_.strides[a];
    const int64_t dilation = sliding_.dilations[a];
    const int64_t period = stride / std::gcd(stride, dilation);
    // The last tap reads the earliest input, so a convolution takes the taps in reverse.
    const auto lands = [&](int64_t tap) { return (start % stride - tap * dilation) % stride == 0; };
    const int64_t lowest = std::max<int64_t>(window_[a] - period, 0);
    int64_t tap = window_[a] - 1;
    while (tap >= lowest && !lands(tap)) --tap;
    if (tap < lowest) {
      const Value nothing = bias_ ? reshape(bias_, with_channels(Shape(2 * axes() + 1, 1), weights))
                                  : scalar_like(x, 0);
      return broadcast_to(nothing, block_shape(a + 1, x, weights));
    }
    weights = slice(weights, a + 2, tap, {}, -period);
    chosen.dilations.push_back(dilation * period / stride);

    const Dim begin = floor_div(Dim(start) - tap * dilation, stride);
    const Dim length = steps(a) - 1 + chosen.extent(a, weights.dim(a + 2));
    const Dim first = min(max(begin, 0), x.dim(a + 2));
    const Dim inside = max(min(begin + length, x.dim(a + 2)) - first, 0);
    chosen.before.push_back(min(max(-begin, 0), length));
    chosen.after.push_back(length - chosen.before.back() - inside);
    return phases_from(a + 1, narrow(x, a + 2, first, inside), weights, chosen);
  }

  /// The shape that `phases_from` gives.
  Shape block_shape(int from, Value x, Value weights) const {
    Shape shape{x.dim(0)};
    for (int a = 0; a < axes(); ++a) {
      shape.insert(shape.end(), {steps(a), a < from ? 1 : sliding_.strides[a]});
    }
    return with_channels(std::move(shape), weights);
  }

  Shape with_channels(Shape shape, Value weights) const {
    shape.push_back(weights.dim(1) * groups_);
    // A 1 takes their place, since a concat along the last axis is computed, not written in place.
    if (channel_axis_ == 1) shape.insert(shape.begin() + 1, std::exchange(shape.back(), 1));
    return shape;
  }

  /// Moves each phase from among the channels to its pixels.
  Value interleaved(Value y, const Dim& outputs) const {
    Shape cut{y.dim(0), groups_};
    Shape pixels{y.dim(0)};
    std::vector<int64_t> order{0};
    for (int a = 0; a < axes(); ++a) {
      cut.emplace_back(sliding_.strides[a]);
      pixels.push_back(y.dim(a + 2) * sliding_.strides[a]);
      order.insert(order.end(), {axes() + 3 + a, a + 2});
    }
    cut.push_back(outputs);
    cut.insert(cut.end(), y.shape().begin() + 2, y.shape().end());
    pixels.push_back(outputs * groups_);
    order.insert(order.end(), {1, axes() + 2});
    return move_axis(reshape(transpose(reshape(y, cut), order), pixels), -1, 1);
  }

  Value cropped(Value y) const {
    for (int a = 0; a < axes(); ++a) {
      const Dim& start = sliding_.before[a];
      const Dim shortfall = max(start + sizes_[a] - y.dim(a + 2), 0);
      y = pad(y, a + 2, max(-start, 0), shortfall, scalar_like(y, 0));
      y = narrow(y, a + 2, max(start, 0), sizes_[a]);
    }
    return y;
  }

  const Sliding& sliding_;
  int64_t groups_;
  Extents window_;
  Shape sizes_;
  Value bias_;        // It broadcasts along axis 1.
  int channel_axis_;  // In the memory of `by_phases`: where the convolutions write fastest.
};

}  // namespace

Value conv_transpose(Value x, Value weights, Value bias, const Conv& forward, const Shape& sizes) {
  using enum Requirement::Relation;
  const Sliding& sliding = forward.sliding;
  const size_t axes = sizes.size();
  check(axes > 0 && x.shape().size() == axes + 2 && weights.rank() == x.rank(),
        "the input {} and the weights {} must have {} spatial axes", x.type(), weights.type(),
        axes);
  check(sliding.strides.size() == axes && sliding.dilations.size() == axes &&
            sliding.before.size() == axes,
        "strides, dilations and padding need one entry for each spatial axis");
  check(forward.groups > 0, "the number of groups must be positive");
  Graph& graph = x.graph();
  graph.require({x.dim(1), equal, weights.dim(0),
                 text("the weights {} do not take the input {}", weights.type(), x.type())});
  graph.require({floor_div(x.dim(1), forward.groups) * forward.groups, equal, x.dim(1),
                 "the groups do not divide the input channels"});

  Extents window;
  for (size_t a = 0; a < axes; ++a) {
    window.push_back(weights.shape()[a + 2].value());
    for (const int64_t number : {window[a], sliding.strides[a], sliding.dilations[a]}) {
      check(number > 0 && number <= kMaxWindow,
            "the window, strides and dilations must be from 1 to 2^31");
    }
    graph.require({1, at_most, sizes[a], "the result would be empty"});
  }
  if (bias) {
    Shape shape(axes + 1, 1);
    shape[0] = weights.dim(1) * forward.groups;
    bias = within("the bias", [&] { return reshape(bias, shape); });
  }

  const bool is_thin = weights.dim(1).upper_bound() < kFewestChannels;
  const TransposedConv op(forward, window, sizes, bias, is_thin);
  const int64_t phases = element_count(sliding.strides);
  if (phases > (is_thin ? 1 : kMostSeparatePhases) && op.has_even_phases()) {
    return op.at_once(x, weights);
  }
  check(phases <= kMaxPhases, "the product of the strides {} is above {}", sliding.strides,
        kMaxPhases);
  return op.by_phases(x, weights);
}

}  // namespace pippin
