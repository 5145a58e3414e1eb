#pragma once

// Arrays inside a function that `compile` is tracing, and what can be done with them. Names and
// meanings are those of the Python array API standard. docs/functions.md has the rules for types.

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "pippin/tensor.h"

namespace pippin {

class Trace;
struct Node;

/// Stands for an array that the function will compute. It has a type and a rank but no elements,
/// is cheap to copy, and can be used only until the function returns.
///
/// A *number* is an array of rank 0 that takes its type from the arrays that it meets: a C++
/// literal, a size, a number among the arguments, or the result of arithmetic between those.
class PIPPIN_API Array {
 public:
  Array(double number);
  template <std::integral T>
  Array(T number) : Array(std::same_as<T, bool> ? DType::boolean : DType::i64, number) {}
  /// A constant. The elements are copied.
  explicit Array(const TensorView& elements);

  DType dtype() const { return dtype_; }
  bool is_number() const { return is_number_; }
  int rank() const;
  /// Sizes are numbers that vary from call to call. A negative axis counts from the end.
  Array size(int64_t axis) const;
  std::vector<Array> shape() const;

  /// What a number is in the call being traced. The function is traced again for a call in which
  /// the answer would differ. Any other array throws.
  explicit operator bool() const;
  explicit operator int64_t() const;
  explicit operator double() const;

 private:
  friend class Trace;

  Array(DType dtype, int64_t number);
  Array(std::shared_ptr<const Trace> trace, const Node* node, DType dtype, bool is_number)
      : trace_(std::move(trace)), node_(node), dtype_(dtype), is_number_(is_number) {}

  std::shared_ptr<const Trace> trace_;
  const Node* node_;
  DType dtype_;
  bool is_number_;
};

/// Some axes, which count from the end if negative. By default, all that the array has.
struct AxisSet {
  AxisSet() = default;
  AxisSet(int64_t axis) : listed(std::in_place, 1, axis) {}
  AxisSet(std::initializer_list<int64_t> axes) : listed(axes) {}
  AxisSet(std::vector<int64_t> axes) : listed(std::move(axes)) {}

  std::optional<std::vector<int64_t>> listed;
};

// Element by element. Operands broadcast, and are promoted to one type.

PIPPIN_API Array astype(const Array& x, DType dtype);
PIPPIN_API Array where(const Array& condition, const Array& a, const Array& b);
/// The result has the type of `x`.
PIPPIN_API Array clip(const Array& x, const std::optional<Array>& min,
                      const std::optional<Array>& max);

PIPPIN_API Array abs(const Array& x);
PIPPIN_API Array sign(const Array& x);
PIPPIN_API Array square(const Array& x);
PIPPIN_API Array floor(const Array& x);
PIPPIN_API Array ceil(const Array& x);
PIPPIN_API Array round(const Array& x);
PIPPIN_API Array trunc(const Array& x);
PIPPIN_API Array sqrt(const Array& x);
PIPPIN_API Array rsqrt(const Array& x);
PIPPIN_API Array exp(const Array& x);
PIPPIN_API Array expm1(const Array& x);
PIPPIN_API Array log(const Array& x);
PIPPIN_API Array log1p(const Array& x);
PIPPIN_API Array log2(const Array& x);
PIPPIN_API Array log10(const Array& x);
PIPPIN_API Array sin(const Array& x);
PIPPIN_API Array cos(const Array& x);
PIPPIN_API Array tan(const Array& x);
PIPPIN_API Array asin(const Array& x);
PIPPIN_API Array acos(const Array& x);
PIPPIN_API Array atan(const Array& x);
PIPPIN_API Array sinh(const Array& x);
PIPPIN_API Array cosh(const Array& x);
PIPPIN_API Array tanh(const Array& x);
PIPPIN_API Array asinh(const Array& x);
PIPPIN_API Array acosh(const Array& x);
PIPPIN_API Array atanh(const Array& x);
PIPPIN_API Array erf(const Array& x);
PIPPIN_API Array sigmoid(const Array& x);
PIPPIN_API Array isnan(const Array& x);
PIPPIN_API Array isinf(const Array& x);
PIPPIN_API Array isfinite(const Array& x);
PIPPIN_API Array signbit(const Array& x);

PIPPIN_API Array pow(const Array& a, const Array& b);
PIPPIN_API Array floor_divide(const Array& a, const Array& b);
PIPPIN_API Array minimum(const Array& a, const Array& b);
PIPPIN_API Array maximum(const Array& a, const Array& b);
PIPPIN_API Array atan2(const Array& a, const Array& b);
PIPPIN_API Array hypot(const Array& a, const Array& b);
PIPPIN_API Array logaddexp(const Array& a, const Array& b);
PIPPIN_API Array copysign(const Array& a, const Array& b);

/// The quotient rounded towards zero, and its remainder, which has the sign of `a`.
PIPPIN_API Array trunc_divide(const Array& a, const Array& b);
PIPPIN_API Array fmod(const Array& a, const Array& b);
/// These two give zero wherever `b` is zero, whatever `a` is.
PIPPIN_API Array multiply_no_nan(const Array& a, const Array& b);
PIPPIN_API Array divide_no_nan(const Array& a, const Array& b);
/// Functions of x + epsilon. For f16 and bf16, neither the epsilon nor the sum is rounded to those.
PIPPIN_API Array log_with_eps(const Array& x, const Array& epsilon);
PIPPIN_API Array rsqrt_with_eps(const Array& x, const Array& epsilon);
PIPPIN_API Array reciprocal_with_eps(const Array& x, const Array& epsilon);

PIPPIN_API Array operator-(const Array& x);
PIPPIN_API Array operator+(const Array& a, const Array& b);
PIPPIN_API Array operator-(const Array& a, const Array& b);
PIPPIN_API Array operator*(const Array& a, const Array& b);
/// Gives floats, even for integers: see `floor_divide`.
PIPPIN_API Array operator/(const Array& a, const Array& b);
/// The result has the sign of `b`.
PIPPIN_API Array operator%(const Array& a, const Array& b);

/// On bools, these four are the logical operations.
PIPPIN_API Array operator~(const Array& x);
PIPPIN_API Array operator&(const Array& a, const Array& b);
PIPPIN_API Array operator|(const Array& a, const Array& b);
PIPPIN_API Array operator^(const Array& a, const Array& b);
PIPPIN_API Array operator<<(const Array& a, const Array& b);
PIPPIN_API Array operator>>(const Array& a, const Array& b);

PIPPIN_API Array operator==(const Array& a, const Array& b);
PIPPIN_API Array operator!=(const Array& a, const Array& b);
PIPPIN_API Array operator<(const Array& a, const Array& b);
PIPPIN_API Array operator<=(const Array& a, const Array& b);
PIPPIN_API Array operator>(const Array& a, const Array& b);
PIPPIN_API Array operator>=(const Array& a, const Array& b);

// Reductions. f16 and bf16 accumulate in f32, and integers in 64 bits.

PIPPIN_API Array sum(const Array& x, const AxisSet& axes = {}, bool keep_dims = false);
PIPPIN_API Array prod(const Array& x, const AxisSet& axes = {}, bool keep_dims = false);
PIPPIN_API Array min(const Array& x, const AxisSet& axes = {}, bool keep_dims = false);
PIPPIN_API Array max(const Array& x, const AxisSet& axes = {}, bool keep_dims = false);
PIPPIN_API Array any(const Array& x, const AxisSet& axes = {}, bool keep_dims = false);
PIPPIN_API Array all(const Array& x, const AxisSet& axes = {}, bool keep_dims = false);
PIPPIN_API Array mean(const Array& x, const AxisSet& axes = {}, bool keep_dims = false);
/// The squared deviations, over the count less `correction`.
PIPPIN_API Array var(const Array& x, const AxisSet& axes = {}, bool keep_dims = false,
                     const Array& correction = 0);
PIPPIN_API Array stddev(const Array& x, const AxisSet& axes = {}, bool keep_dims = false,
                        const Array& correction = 0);
/// The first of equal elements wins, and so does a NaN. Without an axis, `x` is flattened first.
PIPPIN_API Array argmin(const Array& x, std::optional<int64_t> axis = {}, bool keep_dims = false);
PIPPIN_API Array argmax(const Array& x, std::optional<int64_t> axis = {}, bool keep_dims = false);
PIPPIN_API Array matmul(const Array& a, const Array& b);
/// beta · input + alpha · matmul(a, b), as one kernel, whose result may lie on `input`. That
/// broadcasts to the product. If the number `beta` is 0 it doesn't count, even where it is NaN.
PIPPIN_API Array addmm(const Array& input, const Array& a, const Array& b, const Array& beta = 1,
                       const Array& alpha = 1);

// Making and arranging. Sizes and bounds are whole numbers.

/// `fill`, a number or an array, repeated.
PIPPIN_API Array full(const std::vector<Array>& shape, const Array& fill,
                      std::optional<DType> dtype = {});
PIPPIN_API Array arange(const Array& start, const Array& stop, const Array& step = 1,
                        std::optional<DType> dtype = {});

/// One size may be -1, which stands for whatever makes the counts agree.
PIPPIN_API Array reshape(const Array& x, const std::vector<Array>& shape);
PIPPIN_API Array broadcast_to(const Array& x, const std::vector<Array>& shape);
PIPPIN_API Array permute_dims(const Array& x, const std::vector<int64_t>& order);
PIPPIN_API Array moveaxis(const Array& x, const std::vector<int64_t>& from,
                          const std::vector<int64_t>& to);
PIPPIN_API Array expand_dims(const Array& x, const std::vector<int64_t>& axes);
PIPPIN_API Array squeeze(const Array& x, const std::vector<int64_t>& axes);
PIPPIN_API Array flip(const Array& x, const AxisSet& axes = {});
/// Python's `x[start:stop:step]`, along one axis.
PIPPIN_API Array slice(const Array& x, int64_t axis, const std::optional<Array>& start,
                       const std::optional<Array>& stop, int64_t step = 1);
/// The axes of `indices` replace `axis`. A negative index counts from the end.
PIPPIN_API Array take(const Array& x, const Array& indices, int64_t axis);
PIPPIN_API Array concat(const std::vector<Array>& parts, int64_t axis = 0);
PIPPIN_API Array stack(const std::vector<Array>& parts, int64_t axis = 0);
/// Reads the size of `axis`, so the function is traced again for another.
PIPPIN_API std::vector<Array> unstack(const Array& x, int64_t axis = 0);

}  // namespace pippin
