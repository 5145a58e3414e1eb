#include "base/strides.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

namespace pippin {

Axes all_axes(size_t rank) {
  Axes axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Axes inverse(const Axes& order) {
  Axes result(order.size());
  for (int axis = 0; axis < std::ssize(order); ++axis) result[order[axis]] = axis;
  return result;
}

int64_t element_count(const Extents& shape) {
  constexpr int64_t kLimit = int64_t{1} << 48;
  int64_t product = 1;
  bool empty = false;
  for (const int64_t size : shape) {
    check(size >= 0, "the shape {} has a negative size", shape);
    empty |= size == 0;
    const bool overflowed = __builtin_mul_overflow(product, std::max<int64_t>(size, 1), &product);
    check(!overflowed && product <= kLimit, "the shape {} has more than 2^48 elements", shape);
  }
  return empty ? 0 : product;
}

Extents dense_strides(const Extents& shape) {
  element_count(shape);
  Extents strides = shape;
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= std::max<int64_t>(shape[axis], 1);
  }
  return strides;
}

Extents dense_strides(const Extents& shape, const Axes& order) {
  return permuted(dense_strides(permuted(shape, order)), inverse(order));
}

Axes memory_order(const Extents& shape, const Extents& strides) {
  const auto moves = [&](int axis) { return shape[axis] > 1 && strides[axis] != 0; };
  Axes order = all_axes(shape.size());
  Axes moving;
  std::copy_if(order.begin(), order.end(), std::back_inserter(moving), moves);
  std::stable_sort(moving.begin(), moving.end(),
                   [&](int a, int b) { return std::abs(strides[a]) > std::abs(strides[b]); });
  auto next = moving.begin();
  for (int& axis : order) {
    if (moves(axis)) axis = *next++;
  }
  return order;
}

std::optional<Extents> reshaped_strides(const Extents& shape, const Extents& strides,
                                        const Extents& to) {
  if (element_count(to) <= 1) return dense_strides(to);
  // From the innermost axis outwards, each new axis is cut from a run of evenly spaced elements,
  // which grows by one old axis at a time for as long as those follow on from each other.
  Extents result = to;
  size_t unused = shape.size();
  int64_t run = 1;
  int64_t step = 1;
  for (size_t axis = to.size(); axis-- > 0;) {
    while (run % to[axis] != 0) {
      --unused;
      if (shape[unused] == 1) continue;
      if (run == 1) step = strides[unused];
      if (strides[unused] != step * run) return std::nullopt;
      run *= shape[unused];
    }
    result[axis] = step;
    step *= to[axis];
    run /= to[axis];
  }
  return result;
}

Extents broadcast_strides(const Extents& shape, const Extents& strides, const Extents& to) {
  Extents result = Extents::filled(to.size(), 0);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1) result[to.size() - shape.size() + axis] = strides[axis];
  }
  return result;
}

Range reach(const Extents& shape, const Extents& strides) {
  if (element_count(shape) == 0) return {};
  Range range{0, 1};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    int64_t& side = strides[axis] < 0 ? range.begin : range.end;
    side = checked_add(side, checked_mul(shape[axis] - 1, strides[axis]));
  }
  return range;
}

Extents leading(const Extents& values, int count) {
  return Extents(std::span(values.begin(), count < 0 ? values.size() + count : count));
}

Extents trailing(const Extents& values, size_t first) {
  return Extents(std::span(values.begin() + first, values.end()));
}

void copy_elements(const TensorView& from, const TensorView& to) {
  if (to.element_count() == 0) return;
  if (from.dtype != to.dtype) {
    visit_dtype(to.dtype, [&]<class T>(T) {
      for_each_index(to.shape, [&](const Extents& index) {
        store_unaligned(to.data, offset_of(index, to.strides),
                        read_as<T>(from.dtype, from.data, offset_of(index, from.strides)));
      });
    });
  } else if (from.is_dense() && to.is_dense()) {
    std::memcpy(to.data, from.data, to.element_count() * size_of(to.dtype));
  } else {
    visit_width(to.dtype, [&]<class T>(T) {
      for_each_index(to.shape, [&](const Extents& index) {
        store_unaligned(to.data, offset_of(index, to.strides),
                        load_unaligned<T>(from.data, offset_of(index, from.strides)));
      });
    });
  }
}

}  // namespace pippin
