#pragma once

#include "ir/graph.h"

namespace pippin {

/// A group norm of x [batch, channels, ...], and then optionally a weight and a bias, each
/// [channels]. As one op, all three have their gradients from the same two sums.
struct ChannelNorm {
  static constexpr std::string_view kName = "channel_norm";
  static constexpr Arity kArity{1, 3};

  Dim groups;
  double epsilon = 0;
  /// Whether a group takes in the whole batch, as in training a batch norm.
  bool spans_batch = false;

  Attributes attributes() {
    return {{"groups", &groups}, {"epsilon", &epsilon}, {"spans_batch", &spans_batch}};
  }
  Type infer(const Typing& in) const;
  Value decompose(std::span<const Value> in) const;

  /// x, with the batch among the pixels if the groups span it.
  Value planes(Value x) const;
  Value moments(Value x) const;
};

/// `weight` and `bias` have an element for each channel, or are null.
Value channel_norm(const ChannelNorm& op, Value x, Value weight, Value bias);

}  // namespace pippin
