#pragma once

#include "devices/cpu/packing.h"

namespace pippin::cpu {

/// A product's constant weights, as the model stores them: every element, or a mask and the floats
/// that it keeps. An element's place among either is the sum of an offset for its row and one for
/// its column.
struct SparseSource {
  static std::optional<SparseSource> of(Value product);

  /// The share of the weights that are not zero. Without a mask it is estimated from a sample,
  /// which for dense weights is a dozen elements.
  double density() const;

  Packing packing;
  Literal values;
  std::optional<Literal> mask{};
  int64_t origin = 0;
  Layout rows{};
  Layout columns{};  ///< Of one matrix after another.
};

}  // namespace pippin::cpu
