#include "tools/fitting.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/strides.h"

namespace pippin {
namespace {

/// Resamples the last axis of [planes, rows, columns] to `count` pixels that are `step` apart and
/// centred, and swaps the last two axes.
template <class T>
Tensor resample_rows(const T* from, const Extents& shape, int64_t count, double step) {
  const int64_t rows = shape[1];
  const int64_t columns = shape[2];
  Tensor result(DType::f32, {shape[0], count, rows});
  const double radius = std::max(step, 1.0);
  std::vector<double> weights;
  for (int64_t i = 0; i < count; ++i) {
    const double centre =
        static_cast<double>(columns - 1) / 2 + static_cast<double>(2 * i + 1 - count) / 2 * step;
    const int64_t first = std::max<int64_t>(std::lround(std::ceil(centre - radius)), 0);
    const int64_t last = std::min<int64_t>(std::lround(std::floor(centre + radius)), columns - 1);
    double total = 0;
    weights.clear();
    for (int64_t at = first; at <= last; ++at) {
      total += weights.emplace_back(radius - std::abs(static_cast<double>(at) - centre));
    }
    for (int64_t line = 0; line < shape[0] * rows; ++line) {
      const double sum =
          std::inner_product(weights.begin(), weights.end(), from + line * columns + first, 0.0);
      result.data<float>()[(line / rows * count + i) * rows + line % rows] =
          static_cast<float>(sum / total);
    }
  }
  return result;
}

}  // namespace

FittedPicture fit_picture(const Tensor& picture, int64_t height, int64_t width) {
  check(height > 0 && width > 0, "cannot be fitted to {} x {} pixels", width, height);
  const Extents shape = trailing(picture.shape(), 1);
  const auto rows = static_cast<double>(shape[1]);
  const auto columns = static_cast<double>(shape[2]);
  const double step =
      std::min(rows / static_cast<double>(height), columns / static_cast<double>(width));
  const Tensor across = resample_rows(picture.data<uint8_t>(), shape, width, step);
  const auto both =
      std::make_shared<Tensor>(resample_rows(across.data<float>(), across.shape(), height, step));

  const int64_t scaled_width = std::lround(columns / step);
  const int64_t scaled_height = std::lround(rows / step);
  std::string how =
      text("resized from {} x {} to {} x {}", shape[2], shape[1], scaled_width, scaled_height);
  if (scaled_width != width || scaled_height != height) {
    how += text(", and cropped to the central {} x {}", width, height);
  }
  return {Tensor(DType::f32, {1, shape[0], height, width}, both->data(), both), how};
}

}  // namespace pippin
