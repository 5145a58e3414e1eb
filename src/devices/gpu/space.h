#pragma once

#include <string>
#include <vector>

#include "devices/gpu/script.h"

namespace pippin::gpu {

/// An iteration space, and how some places are laid over it. Axes merge wherever every place
/// allows, so a dense tensor of any rank needs no division. In a kernel, `LOCATE(flat)` finds the
/// element with that row-major index, and `PLACE(T, n)` then points at it in place `n`.
struct Space {
  /// Only each place's first `shape.size()` strides count.
  Space(const Extents& shape, const std::vector<Place>& places);

  int64_t count() const { return element_count(sizes); }
  /// Makes each element stand for `lanes` of them along the innermost axis.
  void pack(int64_t lanes);

  /// What a kernel declares to take any space of up to `rank` axes, and the values for that.
  static std::string fields(size_t rank, size_t places);
  Words words(size_t rank) const;

  Extents sizes;                 ///< From the innermost axis outwards. There is at least one.
  std::vector<Extents> strides;  ///< By place, in the same order.
  std::vector<Address> bases;
};

/// The same elements, repeated by NumPy's rule to fill `shape`.
Place broadcast_place(const Place& place, const Extents& shape);
/// The same, but for the last `kept` axes, which stay as they are. An axis of size 1 gets stride 0.
Place broadcast_leading(const Place& place, const Extents& leading, size_t kept);

/// Each place's stride along `axis`, which counts from the end.
Words strides_along(const std::vector<Place>& places, int axis);

/// Whether every offset into these places, and `threads`, fit 32-bit arithmetic.
bool is_small(const std::vector<Place>& places, int64_t threads);

/// The order in memory of [batch, channels, spatial axes...] with the channels last.
Axes channels_last(int rank);

}  // namespace pippin::gpu
