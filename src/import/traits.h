#pragma once

// What a model's file says of an input or an output, beside its type.

#include <algorithm>
#include <optional>
#include <vector>

#include "ir/type.h"
#include "pippin/signature.h"

namespace pippin {

/// The sizes that an axis may have, both ends included.
struct SizeRange {
  int64_t least = 0;
  std::optional<int64_t> most;

  bool contains(int64_t size) const { return size >= least && size <= most.value_or(size); }
};

/// A constant that repeats one number, and takes no room.
inline Literal filled(DType dtype, const Extents& shape, double number) {
  Literal literal = Literal::of(tensor_of<double>(dtype, {}, {number}));
  literal.view = {literal.view.data, dtype, shape, Extents::filled(shape.size(), 0)};
  return literal;
}

struct PortTraits {
  Pixels pixels = Pixels::none;
  /// The shape that a flexible input has by default.
  Extents usual_shape;
  /// One for each axis, or none. Listed shapes give the range that they span.
  std::vector<SizeRange> ranges;
  std::vector<Extents> listed_shapes;
  /// For an optional input.
  std::optional<Literal> fallback;
  /// The name of an element type that the port holds widened, such as "i4" in i8.
  std::string_view small_type;
  /// These two take further ports, called after this one with ".shapes" and ".present".
  bool is_sequence = false;
  bool may_be_empty = false;

  /// Whether the file offers this shape.
  bool offers(const Extents& shape) const {
    if (!listed_shapes.empty()) return std::ranges::count(listed_shapes, shape) > 0;
    if (ranges.empty()) return shape == usual_shape;
    return std::ranges::equal(ranges, shape, &SizeRange::contains);
  }
};

}  // namespace pippin
