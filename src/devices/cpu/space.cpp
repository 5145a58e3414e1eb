#include "devices/cpu/space.h"

#include <algorithm>

namespace pippin::cpu {

Space::Space(const Extents& shape, std::span<const Place> places, bool merge_columns) {
  // Each kept axis, outermost first, is known by the innermost of the axes that merged into it.
  Extents sizes;
  Axes kept;
  const int last = static_cast<int>(shape.size()) - 1;
  for (int axis = 0; axis <= last; ++axis) {
    const bool is_fixed = axis == last && !merge_columns;
    if (shape[axis] == 1 && !is_fixed) continue;
    const auto follows_on = [&](const Place& place) {
      return place.strides()[kept.back()] == place.strides()[axis] * shape[axis];
    };
    if (!kept.empty() && !is_fixed && std::all_of(places.begin(), places.end(), follows_on)) {
      sizes[sizes.size() - 1] *= shape[axis];
      kept.back() = axis;
    } else {
      sizes.push_back(shape[axis]);
      kept.push_back(axis);
    }
  }

  columns = sizes.empty() ? 1 : sizes.back();
  row_shape = sizes.size() > 1 ? leading(sizes, -1) : Extents{1};
  rows = element_count(row_shape);
  accesses.reserve(places.size());
  for (const Place& place : places) {
    const int64_t size = size_of(place.dtype);
    Extents strides = permuted(place.strides(), kept);
    for (int64_t& stride : strides) stride *= size;
    accesses.push_back({place, strides.size() > 1 ? leading(strides, -1) : Extents{0},
                        strides.empty() ? 0 : strides.back(), size});
  }
}

void Space::locate(const std::byte* origin, Range some_rows, const float** addresses) const {
  Extents index = index_of(some_rows.begin, row_shape);
  for (int64_t i = 0; i < some_rows.size(); ++i, advance(index, row_shape)) {
    addresses[i] =
        reinterpret_cast<const float*>(origin + offset_of(index, accesses[0].row_strides));
  }
}

void Space::list_lines(const Frame& frame, Range some_rows, Range some_columns,
                       WantedLines& lines) const {
  for (int64_t row = some_rows.begin, height = 0; row < some_rows.end; row += height) {
    const Extents index = index_of(row, row_shape);
    height = std::min(some_rows.end - row, row_shape.back() - index.back());
    for (const Access& access : accesses) {
      if (access.column_stride != access.element_size || access.row_strides.back() == 0) continue;
      lines.add(frame.at(access.origin) + offset_of(index, access.row_strides) +
                    some_columns.begin * access.column_stride,
                access.row_strides.back(), height, some_columns.size() * access.element_size);
    }
  }
}

Place broadcast_place(const Place& place, const Extents& shape) {
  return {place.buffer,
          place.dtype,
          {shape, broadcast_strides(place.shape(), place.strides(), shape), place.layout.offset}};
}

}  // namespace pippin::cpu
