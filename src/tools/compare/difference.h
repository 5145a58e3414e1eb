#pragma once

#include "pippin/tensor.h"

namespace pippin {

/// What one side of a comparison holds.
struct Contents {
  Extents shape;
  double peak = 0;  ///< The largest magnitude that is finite.
  int64_t infinities = 0;
  int64_t nans = 0;
};

struct Difference {
  /// The L2 norm of the difference over the baseline's, unless that is 0. It is infinite if the
  /// shapes differ, or if an infinity or a NaN lacks its like on the other side.
  double error = 0;
  double largest = 0;  ///< Between two finite elements.
  Contents baseline;
  Contents candidate;

  /// Axes of size 1 don't count.
  bool shapes_agree() const;
};

/// Their types may differ.
Difference difference(const Tensor& baseline, const Tensor& candidate);

/// For each row of the last axis, whether the same element is the largest. It is empty unless they
/// are floats of one shape, with rows of two or more.
std::vector<bool> top1_agreement(const Tensor& baseline, const Tensor& candidate);

Tensor converted(const Tensor& tensor, DType dtype);

}  // namespace pippin
