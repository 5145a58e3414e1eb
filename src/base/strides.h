#pragma once

// Shapes and strides as plain numbers, and the views that can be taken without moving anything.

#include <optional>
#include <string>
#include <vector>

#include "base/arithmetic.h"
#include "base/dtype.h"
#include "pippin/tensor.h"

namespace pippin {

/// A list of axes, each from 0 to the rank.
using Axes = std::vector<int>;

/// 0, 1, ..., rank - 1.
Axes all_axes(size_t rank);
/// The permutation that undoes `order`.
Axes inverse(const Axes& order);
/// `values[order[0]], values[order[1]], ...`
template <class List>
List permuted(const List& values, const Axes& order) {
  List result;
  for (const int axis : order) result.push_back(values[axis]);
  return result;
}

/// Throws if a size is negative, or if the sizes other than zero have an absurd product. Any
/// offset into a tensor that passes, even in bytes, is far from overflowing.
int64_t element_count(const Extents& shape);

Extents dense_strides(const Extents& shape);
/// Dense strides for a tensor whose axes lie in memory in `order`, outermost first.
Extents dense_strides(const Extents& shape, const Axes& order);
/// The axes from the outermost in memory to the innermost. Axes that don't move keep their place.
Axes memory_order(const Extents& shape, const Extents& strides);

/// Strides that show the same elements, in row-major order, in the shape `to`, if there are any.
std::optional<Extents> reshaped_strides(const Extents& shape, const Extents& strides,
                                        const Extents& to);
/// Strides that repeat the elements to fill the shape `to`, by NumPy's rule.
Extents broadcast_strides(const Extents& shape, const Extents& strides, const Extents& to);

/// The offsets, in elements, from the lowest that the strides reach to one past the highest.
Range reach(const Extents& shape, const Extents& strides);

inline int64_t offset_of(const Extents& index, const Extents& strides) {
  int64_t offset = 0;
  for (size_t axis = 0; axis < index.size(); ++axis) offset += index[axis] * strides[axis];
  return offset;
}

/// The index of element number `flat`, counting in row-major order.
inline Extents index_of(int64_t flat, const Extents& shape) {
  Extents index = shape;
  for (size_t axis = shape.size(); axis-- > 0;) {
    index[axis] = flat % shape[axis];
    flat /= shape[axis];
  }
  return index;
}

/// Moves to the next index in row-major order.
inline void advance(Extents& index, const Extents& shape) {
  for (size_t axis = shape.size(); axis-- > 0 && ++index[axis] == shape[axis];) index[axis] = 0;
}

/// Calls `body(index)` for every index of `shape`, in row-major order.
template <class Body>
void for_each_index(const Extents& shape, Body&& body) {
  Extents index = Extents::filled(shape.size(), 0);
  for (int64_t left = element_count(shape); left > 0; --left) {
    body(std::as_const(index));
    advance(index, shape);
  }
}

/// The first `count` values, or all but the last `-count`.
Extents leading(const Extents& values, int count);

/// The values from position `first` on.
Extents trailing(const Extents& values, size_t first);

/// Copies between views of one shape that don't overlap, casting if their types differ.
void copy_elements(const TensorView& from, const TensorView& to);

/// Every element in row-major order, cast to `T`.
template <class T>
std::vector<T> elements_of(const TensorView& view) {
  std::vector<T> values;
  for_each_index(view.shape, [&](const Extents& index) {
    values.push_back(read_as<T>(view.dtype, view.data, offset_of(index, view.strides)));
  });
  return values;
}

/// A new tensor of `values`, each cast to `dtype`.
template <class T>
Tensor tensor_of(DType dtype, const Extents& shape, const std::vector<T>& values) {
  check(element_count(shape) == std::ssize(values), "expected {} values, but found {}",
        element_count(shape), values.size());
  Tensor tensor(dtype, shape);
  for (int64_t i = 0; i < std::ssize(values); ++i) write_as(dtype, tensor.data(), i, values[i]);
  return tensor;
}

inline std::string to_string(const Extents& values) { return "[" + joined(values) + "]"; }

}  // namespace pippin

PIPPIN_FORMATTABLE(pippin::Extents);
