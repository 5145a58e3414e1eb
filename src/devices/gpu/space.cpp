#include "devices/gpu/space.h"

#include <algorithm>

namespace pippin::gpu {

Space::Space(const Extents& shape, const std::vector<Place>& places)
    : strides(places.size()), bases(places.begin(), places.end()) {
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] == 1) continue;
    bool follows_on = !sizes.empty();
    for (size_t n = 0; follows_on && n < places.size(); ++n) {
      follows_on = places[n].strides()[axis] == strides[n].back() * sizes.back();
    }
    if (follows_on) {
      sizes[sizes.size() - 1] *= shape[axis];
      continue;
    }
    sizes.push_back(shape[axis]);
    for (size_t n = 0; n < places.size(); ++n) strides[n].push_back(places[n].strides()[axis]);
  }
  if (!sizes.empty()) return;
  sizes.push_back(1);
  for (Extents& list : strides) list.push_back(0);
}

void Space::pack(int64_t lanes) {
  sizes[0] /= lanes;
  for (Extents& list : strides) list[0] *= lanes;
}

std::string Space::fields(size_t rank, size_t places) {
  rank = std::max<size_t>(rank, 1);
  return text("count, rank, sizes[{}], strides[{}], bases[{}]", rank, rank * places, places);
}

Words Space::words(size_t rank) const {
  rank = std::max<size_t>(rank, 1);
  Words words;
  words << count() << std::ssize(sizes) << sizes << Extents::filled(rank - sizes.size(), 1);
  for (size_t axis = 0; axis < rank; ++axis) {
    for (const Extents& list : strides) words << (axis < list.size() ? list[axis] : 0);
  }
  for (const Address base : bases) words << base;
  return words;
}

Place broadcast_place(const Place& place, const Extents& shape) {
  return broadcast_leading(place, shape, 0);
}

Place broadcast_leading(const Place& place, const Extents& leading, size_t kept) {
  Layout layout{leading, Extents::filled(leading.size() + kept, 0), place.layout.offset};
  for (size_t axis = 0; axis < kept; ++axis) layout.shape.push_back(1);
  const size_t missing = layout.shape.size() - place.shape().size();
  for (size_t axis = missing; axis < layout.shape.size(); ++axis) {
    const int64_t size = place.shape()[axis - missing];
    if (size != 1) layout.strides[axis] = place.strides()[axis - missing];
    if (axis >= leading.size()) layout.shape[axis] = size;
  }
  return {place.buffer, place.dtype, layout};
}

Words strides_along(const std::vector<Place>& places, int axis) {
  Words words;
  for (const Place& place : places) words << place.strides().end()[axis];
  return words;
}

bool is_small(const std::vector<Place>& places, int64_t threads) {
  constexpr int64_t kLimit = int64_t{1} << 30;
  return threads < kLimit && std::ranges::all_of(
                                 places,
                                 [](const Place& place) {
                                   return reach(place.shape(), place.strides()).size() < kLimit;
                                 });
}

Axes channels_last(int rank) {
  Axes order = all_axes(rank);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

}  // namespace pippin::gpu
