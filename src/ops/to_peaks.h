#pragma once

#include "ops/sliding.h"

namespace pippin {

/// The gradient of max pooling, given its input and the gradient of its result. Each window's goes
/// to its first peak in row-major order.
struct ToPeaks {
  static constexpr std::string_view kName = "to_peaks";
  static constexpr Arity kArity{2};

  Pool pool;

  Attributes attributes() { return pool.attributes(); }
  Type infer(const Typing& in) const;
  Value decompose(std::span<const Value> in) const;
};

}  // namespace pippin
