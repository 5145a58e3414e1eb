#pragma once

#include "devices/cpu/leaves.h"
#include "runtime/schedule.h"

namespace pippin::cpu {

/// A matrix for each head of an attention.
struct Matrices {
  Matrices(const Place& place, const Extents& heads, int64_t rows, int64_t columns)
      : origin(place), dtype(place.dtype) {
    Extents shape = heads;
    shape.push_back(rows);
    shape.push_back(columns);
    strides = broadcast_strides(place.shape(), place.strides(), shape);
    pitch = strides[heads.size()];
    step = columns == 1 ? 1 : strides.back();
  }

  Block at(const Frame& frame, const Extents& head, int64_t row, int64_t column = 0) const {
    const int64_t offset = offset_of(head, strides) + row * pitch + column * step;
    return {frame.at(origin) + offset * size_of(dtype), pitch, step};
  }

  bool has_runs() const { return pitch == 1 || step == 1; }

  Address origin;
  DType dtype;
  Extents strides;
  int64_t pitch;
  int64_t step;
};

}  // namespace pippin::cpu
