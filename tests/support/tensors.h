#pragma once

// Tensors to feed to a model, and the comparison of what comes out.

#include <gtest/gtest.h>

#include <limits>
#include <vector>

#include "support/random.h"

namespace pippin::test {

using enum DType;

inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
inline constexpr double kInf = std::numeric_limits<double>::infinity();

using Tensors = std::vector<Tensor>;

inline std::vector<TensorView> views_of(const Tensors& tensors) {
  return {tensors.begin(), tensors.end()};
}

Tensor floats(const Extents& shape, const std::vector<double>& values, DType dtype = DType::f32);
Tensor integers(const Extents& shape, const std::vector<int64_t>& values, DType dtype = DType::i64);

/// Floats from -1 to 1, and small integers.
Tensor random_tensor(Random& random, DType dtype, const Extents& shape);
/// As above, but with ties, signed zeros, infinities, NaN and the limits of the type among them.
Tensor awkward_tensor(Random& random, DType dtype, const Extents& shape);

/// A view with its axes in any order, gaps between its elements and some negative strides. Every
/// byte of it and around it starts as a guard, which reads as NaN in each float type.
class Scattered {
 public:
  Scattered(Random& random, DType dtype, const Extents& shape);
  Scattered(Random& random, const Tensor& contents);

  const TensorView& view() const { return view_; }
  /// Whether nothing but the view's own elements has been written.
  bool guards_are_intact() const;

 private:
  Tensor bytes_;
  TensorView view_;
};

/// A float may be off by `absolute + relative * |expected|`. With both zero, the bits must match,
/// except that one NaN is as good as another. Integers must always be equal.
struct Tolerance {
  double absolute = 0;
  double relative = 0;
};
inline constexpr Tolerance kSameBits{};

testing::AssertionResult agree(const TensorView& actual, const TensorView& expected,
                               Tolerance tolerance = kSameBits);
testing::AssertionResult agree(const Tensors& actual, const Tensors& expected,
                               Tolerance tolerance = kSameBits);

}  // namespace pippin::test
