#pragma once

#include <limits>

#include "pippin/tensor.h"

namespace pippin {

/// `min`, `mean` and `max` are over the finite elements, and NaN if there are none.
struct Statistics {
  double min = std::numeric_limits<double>::quiet_NaN();
  double mean = std::numeric_limits<double>::quiet_NaN();
  double max = std::numeric_limits<double>::quiet_NaN();
  int64_t not_finite = 0;
};

Statistics statistics_of(const Tensor& tensor);

}  // namespace pippin
