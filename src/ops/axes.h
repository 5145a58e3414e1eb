#pragma once

#include "ops/views.h"

namespace pippin {

/// NumPy's `moveaxis`: the other axes keep their order.
inline Value move_axis(Value x, int64_t from, int64_t to) {
  std::vector<int64_t> order;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axis != x.axis(from)) order.push_back(axis);
  }
  order.insert(order.begin() + x.axis(to), x.axis(from));
  return transpose(x, order);
}

}  // namespace pippin
