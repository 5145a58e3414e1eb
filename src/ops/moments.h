#pragma once

// Sums over the pixels of each channel of x [batch, channels, ...].

#include "ir/graph.h"

namespace pippin {

/// What a group norm must know of the group that each channel is in, as [4, batch, channels].
struct Moments {
  static constexpr std::string_view kName = "moments";
  static constexpr Arity kArity{1};

  enum Row : uint8_t {
    kMean,
    kResidue,  ///< What rounding took from the mean.
    kScale,    ///< 1 / sqrt(variance + epsilon)
    kVariance,
  };

  Dim groups;
  double epsilon = 0;

  Attributes attributes() { return {{"groups", &groups}, {"epsilon", &epsilon}}; }
  Type infer(const Typing& in) const;
  Value decompose(std::span<const Value> in) const;
};

/// What the gradient of a group norm must know, given x, a gradient dy of its shape, and a centre
/// for each channel, [batch, channels]: Σ dy and Σ dy · (x - centre), as [2, batch, channels].
struct ChannelSums {
  static constexpr std::string_view kName = "channel_sums";
  static constexpr Arity kArity{3};

  Type infer(const Typing& in) const;
  Value decompose(std::span<const Value> in) const;
};

/// One row of either op's result.
Value row_of(Value rows, int row);
/// Values of [batch, channels], shaped to broadcast along the pixels of x.
Value for_each_pixel(Value values, Value x);
/// A group norm as elementwise ops on x and its moments, which leave x in its shape.
Value standardised(Value x, Value moments);
/// What [batch, groups, ...] was before its channels were put in groups, or else itself.
Value ungrouped(Value groups);

}  // namespace pippin
