#include "tools/statistics.h"

#include <cmath>

#include "base/dtype.h"

namespace pippin {

Statistics statistics_of(const Tensor& tensor) {
  Statistics statistics;
  const int64_t count = tensor.element_count();
  double sum = 0;
  for (int64_t i = 0; i < count; ++i) {
    const auto value = read_as<double>(tensor.dtype(), tensor.data(), i);
    if (std::isfinite(value)) {
      statistics.min = std::fmin(statistics.min, value);
      statistics.max = std::fmax(statistics.max, value);
      sum += value;
    } else {
      ++statistics.not_finite;
    }
  }
  const int64_t finite = count - statistics.not_finite;
  if (finite > 0) statistics.mean = sum / static_cast<double>(finite);
  return statistics;
}

}  // namespace pippin
