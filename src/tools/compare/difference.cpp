#include "tools/compare/difference.h"

#include <algorithm>
#include <cmath>

#include "base/strides.h"

namespace pippin {
namespace {

Extents squeezed(const Extents& shape) {
  Extents sizes;
  for (const int64_t size : shape) {
    if (size != 1) sizes.push_back(size);
  }
  return sizes;
}

void read_doubles(const Tensor& tensor, int64_t first, std::span<double> values) {
  visit_dtype(tensor.dtype(), [&]<class T>(T) {
    for (double& value : values) value = convert<double>(load_unaligned<T>(tensor.data(), first++));
  });
}

void count(double value, Contents& contents) {
  if (std::isfinite(value)) {
    contents.peak = std::max(contents.peak, std::abs(value));
  } else {
    ++(std::isnan(value) ? contents.nans : contents.infinities);
  }
}

/// Calls `visit` with each element of `a` and its like in `b`, which has as many.
void for_each_pair(const Tensor& a, const Tensor& b, const auto& visit) {
  constexpr int64_t kBlock = 512;
  std::array<double, kBlock> left{};
  std::array<double, kBlock> right{};
  const int64_t total = a.element_count();
  for (int64_t first = 0; first < total; first += kBlock) {
    const size_t size = std::min(kBlock, total - first);
    read_doubles(a, first, std::span(left).first(size));
    read_doubles(b, first, std::span(right).first(size));
    for (size_t i = 0; i < size; ++i) visit(left[i], right[i]);
  }
}

}  // namespace

bool Difference::shapes_agree() const {
  return squeezed(baseline.shape) == squeezed(candidate.shape);
}

Difference difference(const Tensor& baseline, const Tensor& candidate) {
  Difference found{.error = HUGE_VAL, .baseline{baseline.shape()}, .candidate{candidate.shape()}};
  if (!found.shapes_agree()) return found;
  double norm = 0;
  double squares = 0;
  bool is_matched = true;
  for_each_pair(baseline, candidate, [&](double a, double b) {
    count(a, found.baseline);
    count(b, found.candidate);
    if (std::isfinite(a) && std::isfinite(b)) {
      norm += a * a;
      squares += (a - b) * (a - b);
      found.largest = std::max(found.largest, std::abs(a - b));
    } else {
      is_matched &= a == b || (std::isnan(a) && std::isnan(b));
    }
  });
  if (is_matched && std::isfinite(squares))
    found.error = std::sqrt(norm > 0 ? squares / norm : squares);
  return found;
}

std::vector<bool> top1_agreement(const Tensor& baseline, const Tensor& candidate) {
  const Extents shape = squeezed(baseline.shape());
  if (!is_float(baseline.dtype()) || shape.empty() || shape != squeezed(candidate.shape()))
    return {};
  std::vector<bool> agrees;
  std::vector<double> row(shape.back());
  const auto best_from = [&](const Tensor& scores, int64_t first) {
    read_doubles(scores, first, row);
    const bool has_nan = std::ranges::any_of(row, [](double score) { return std::isnan(score); });
    return has_nan ? -1 : std::ranges::max_element(row) - row.begin();
  };
  for (int64_t first = 0; first < baseline.element_count(); first += shape.back()) {
    const int64_t best = best_from(baseline, first);
    agrees.push_back(best >= 0 && best == best_from(candidate, first));
  }
  return agrees;
}

Tensor converted(const Tensor& tensor, DType dtype) {
  if (tensor.dtype() == dtype) return tensor;
  Tensor result(dtype, tensor.shape());
  copy_elements(tensor, result);
  return result;
}

}  // namespace pippin
