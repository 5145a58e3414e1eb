#pragma once

#include "ir/graph.h"

namespace pippin {

/// Random elements in the place of a tensor's own, with what a kernel's choice and its speed may
/// depend on: the layout, the range of the values, and how many zeros lie where.
struct StandIn {
  /// If `bits` is given, the tensor is a mask: a stream of one bit for each element of that shape.
  static StandIn like(const TensorView& tensor, const Extents& bits = {});

  /// Throws if the members disagree.
  Literal make(uint64_t seed) const;

  Type type;
  Extents strides{};  ///< Empty for a dense tensor.
  /// The elements that aren't made zero are spread evenly from the one to the other.
  double low = 0;
  double high = 0;
  Extents bits{};
  int64_t zeros = 0;
  /// Zeros come in blocks of this shape, if it is given.
  Extents block{};
  /// Each group of this shape, counted in blocks, has an equal share of them.
  Extents group{};
};

}  // namespace pippin
