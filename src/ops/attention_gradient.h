#pragma once

#include "ops/attention.h"

namespace pippin {

/// The gradients of an attention's queries, keys and values. Its operands are those three, the
/// attention's result, the gradient of that, and the bias if there is one.
///
/// The three are stacked as [3, heads..., rows, columns], where the heads are those of the result.
/// Each is padded with zeros to the most rows and columns that any has.
struct AttentionGradient {
  static constexpr std::string_view kName = "attention_gradient";
  static constexpr Arity kArity{5, 6};

  Attention forward;

  Attributes attributes() { return forward.attributes(); }
  Type infer(const Typing& in) const;
  Value decompose(std::span<const Value> in) const;

  /// The gradients of the three and of the bias, in ops that hold all the scores.
  std::vector<Value> spelled_out(std::span<const Value> in) const;
};

}  // namespace pippin
