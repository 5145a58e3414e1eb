#include "support/tensors.h"

#include <cmath>

namespace pippin::test {
namespace {

constexpr uint8_t kGuard = 0xff;
/// More than any vector is wide.
constexpr int64_t kMarginBytes = 128;

bool is_close(double actual, double expected, Tolerance tolerance) {
  if (std::isnan(expected)) return std::isnan(actual);
  if (std::isinf(expected) || (tolerance.absolute == 0 && tolerance.relative == 0)) {
    return actual == expected && std::signbit(actual) == std::signbit(expected);
  }
  return std::abs(actual - expected) <=
         tolerance.absolute + tolerance.relative * std::abs(expected);
}

}  // namespace

Tensor floats(const Extents& shape, const std::vector<double>& values, DType dtype) {
  return tensor_of(dtype, shape, values);
}

Tensor integers(const Extents& shape, const std::vector<int64_t>& values, DType dtype) {
  return tensor_of(dtype, shape, values);
}

Tensor random_tensor(Random& random, DType dtype, const Extents& shape) {
  const Tensor tensor(dtype, shape);
  for (int64_t i = 0, count = tensor.element_count(); i < count; ++i) {
    if (is_float(dtype)) {
      write_as(dtype, tensor.data(), i, random.real());
    } else {
      write_as(dtype, tensor.data(), i,
               dtype == DType::boolean ? random.below(2) : random.between(-9, 9));
    }
  }
  return tensor;
}

Tensor awkward_tensor(Random& random, DType dtype, const Extents& shape) {
  const Tensor tensor = random_tensor(random, dtype, shape);
  for (int64_t i = 0, count = tensor.element_count(); i < count; ++i) {
    if (!random.one_in(6)) continue;
    write_as(dtype, tensor.data(), i,
             random.pick({0.0, -0.0, 1.0, -1.0, 0.5, 2.5, -3.0, 64.0, 300.25, -7e4, 1e-6, 1e-40,
                          3e9, kInf, -kInf, kNaN}));
  }
  return tensor;
}

Scattered::Scattered(Random& random, DType dtype, const Extents& shape) {
  Extents strides = shape;
  int64_t span = random.pick({1, 1, 2});
  for (const int axis : random.permutation(shape.size())) {
    strides[axis] = random.one_in(4) ? -span : span;
    span = span * std::max<int64_t>(shape[axis], 1) + random.pick({0, 0, 3});
  }
  const Range elements = reach(shape, strides);
  bytes_ = Tensor(DType::u8, {elements.size() * size_of(dtype) + 2 * kMarginBytes});
  std::memset(bytes_.data(), kGuard, bytes_.byte_count());
  view_ = {bytes_.data<uint8_t>() + kMarginBytes - elements.begin * size_of(dtype), dtype, shape,
           strides};
}

Scattered::Scattered(Random& random, const Tensor& contents)
    : Scattered(random, contents.dtype(), contents.shape()) {
  copy_elements(contents, view_);
}

bool Scattered::guards_are_intact() const {
  const Tensor guards(DType::u8, bytes_.shape());
  std::memset(guards.data(), kGuard, guards.byte_count());
  TensorView inside = view_;
  inside.data =
      guards.data<uint8_t>() + (static_cast<uint8_t*>(view_.data) - bytes_.data<uint8_t>());
  copy_elements(view_, inside);
  return std::memcmp(guards.data(), bytes_.data(), bytes_.byte_count()) == 0;
}

testing::AssertionResult agree(const TensorView& actual, const TensorView& expected,
                               Tolerance tolerance) {
  const DType dtype = expected.dtype;
  if (actual.dtype != dtype || actual.shape != expected.shape) {
    return testing::AssertionFailure() << text("expected {}{}, but found {}{}", dtype,
                                               expected.shape, actual.dtype, actual.shape);
  }
  const Tensor found = Tensor::copy_of(actual);
  const Tensor wanted = Tensor::copy_of(expected);
  if (std::memcmp(found.data(), wanted.data(), found.byte_count()) == 0) {
    return testing::AssertionSuccess();
  }
  const int64_t size = size_of(dtype);
  for (int64_t i = 0, count = found.element_count(); i < count; ++i) {
    if (std::memcmp(found.data<char>() + i * size, wanted.data<char>() + i * size, size) == 0) {
      continue;
    }
    const auto a = read_as<double>(dtype, found.data(), i);
    const auto b = read_as<double>(dtype, wanted.data(), i);
    if (is_float(dtype) && is_close(a, b, tolerance)) continue;
    return testing::AssertionFailure()
           << text("at {} of {}{}, expected {}, but found {}", index_of(i, found.shape()), dtype,
                   found.shape(), b, a);
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult agree(const Tensors& actual, const Tensors& expected,
                               Tolerance tolerance) {
  if (actual.size() != expected.size()) {
    return testing::AssertionFailure()
           << text("expected {} outputs, but found {}", expected.size(), actual.size());
  }
  for (size_t i = 0; i < actual.size(); ++i) {
    auto result = agree(actual[i], expected[i], tolerance);
    if (!result) return result << ", in output " << i;
  }
  return testing::AssertionSuccess();
}

}  // namespace pippin::test
