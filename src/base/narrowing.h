#pragma once

#include <algorithm>
#include <cmath>

#include "base/strides.h"

namespace pippin {

/// Whether a conversion has kept every integer of `source`, and every finite float finite.
inline bool holds_values_of(const Tensor& converted, const TensorView& source) {
  if (!is_float(source.dtype))
    return elements_of<int64_t>(converted) == elements_of<int64_t>(source);
  return std::ranges::equal(elements_of<double>(converted), elements_of<double>(source),
                            [](double a, double b) { return std::isinf(a) == std::isinf(b); });
}

}  // namespace pippin
