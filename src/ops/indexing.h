#pragma once

// Reading and writing by index, beyond `gather`. Indices into several axes are first turned into
// one flat index, so a gather and a scatter along one axis are all that a device needs.

#include "ir/graph.h"
#include "ir/scalar.h"

namespace pippin {

/// What a negative index means.
enum class Negative : uint8_t { from_end, refused };

/// NumPy's `ravel_multi_index`: the row-major position, as i64, of an element in an array of
/// `sizes`, given an operand for each axis. They broadcast. An index out of range is an error.
struct FlatIndex {
  static constexpr std::string_view kName = "flat_index";
  static constexpr Arity kArity{1, kMaxRank};
  static constexpr std::array<std::string_view, 2> kNegatives = {"from_end", "refused"};

  Shape sizes;
  Negative negative = Negative::from_end;

  Attributes attributes() {
    return {{"sizes", &sizes}, {"negative", Choice(&negative, kNegatives)}};
  }
  Type infer(const Typing& in) const;
  void evaluate(const Evaluation& e) const;

  /// Checks an index, and returns it counted from the start of an axis of `length`.
  template <std::integral T>
  int64_t position(T index, int64_t length) const {
    const int64_t lowest = negative == Negative::from_end ? -length : 0;
    check(std::cmp_greater_equal(index, lowest) && std::cmp_less(index, length),
          "the index {} is out of range for an axis of size {}", index, length);
    return static_cast<int64_t>(index) + (std::cmp_less(index, 0) ? length : 0);
  }
};

/// How an update meets the element that is there.
enum class Update : uint8_t { replace, add, sub, mul, div, min, max };

/// The function of every update but `replace`.
constexpr Fn combiner(Update mode) {
  using enum Fn;
  return std::array{add, sub, mul, div, min, max}[static_cast<size_t>(mode) - 1];
}

/// A copy of x, in which the elements that `Gather` would pick for these indices are updated. The
/// updates have that gather's shape, and those with equal indices apply in row-major order.
struct Scatter {
  static constexpr std::string_view kName = "scatter";
  static constexpr Arity kArity{3};
  static constexpr std::array<std::string_view, 7> kModes = {"replace", "add", "sub", "mul",
                                                             "div",     "min", "max"};

  int axis = 0;
  Update mode = Update::replace;

  Attributes attributes() { return {{"axis", &axis}, {"mode", Choice(&mode, kModes)}}; }
  Type infer(const Typing& in) const;
  void evaluate(const Evaluation& e) const;
};

/// An array of indices for each of a value's first few axes. They broadcast.
using Indices = std::vector<Value>;

Value flat_index(const Indices& indices, const Shape& sizes, Negative negative);
Value scatter(Value x, Value indices, Value updates, int64_t axis, Update mode = Update::replace);

/// NumPy's `x[i, j, ...]`.
Value gather_at(Value x, const Indices& indices, Negative negative = Negative::from_end);
/// A copy of x after NumPy's `x[i, j, ...] = updates`, or `add.at` and its like.
Value scatter_at(Value x, const Indices& indices, Value updates, Update mode,
                 Negative negative = Negative::from_end);

// The forms in which models give indices into `x`.

/// As in NumPy's `take_along_axis`: on every other axis, an element keeps its own index.
Indices along_axis(Value x, Value indices, int64_t axis);
/// The last axis holds tuples, which index the axes of `x` that follow the first `batch_rank`.
Indices as_tuples(Value indices, int64_t batch_rank = 0);
/// As in `gather`, but each element of the first `batch_rank` axes has indices of its own.
Indices in_batches(Value x, Value indices, int64_t axis, int64_t batch_rank);

}  // namespace pippin
