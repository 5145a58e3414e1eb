// Row programs: which of their two kernels to launch, and with how many threads to a row.

#include <algorithm>
#include <bit>

#include "devices/gpu/kernels.h"
#include "devices/gpu/rows_text.h"

namespace pippin::gpu {
namespace {

struct Variant {
  Variant(const Fusion& fusion, const RowsText& code, Unit& unit)
      : pack(code.pack), lane_bits(code.lane_bits), extents(code.extents) {
    const size_t places = fusion.loads.size() + fusion.stores.size();
    extents.push_back({Extent::Kind::columns, 0});  // An array can't be empty.
    entry = unit.add(pack > 1 ? "packed_rows" : "rows",
                     text("{}, steps[{}], lane_bits, extents[{}]",
                          Space::fields(fusion.shape.size() - 1, places), places, extents.size()),
                     code.body);
  }

  int pack;
  std::optional<int> lane_bits;
  std::vector<Extent> extents;
  Entry entry;
};

bool suits(const Variant& packed, const ScriptWriter& writer, const Fusion& fusion,
           const std::vector<Place>& places, const Space& rows) {
  for (const Extent& extent : packed.extents) {
    const int64_t value = extent.evaluate(writer.binder.bindings());
    if (!extent.suits_packs(value, packed.pack) || !is_small({}, value)) return false;
  }
  const size_t loads = fusion.loads.size();
  for (size_t n = 0; n < places.size(); ++n) {
    if (is_single(n < loads ? fusion.loads[n] : fusion.stores[n - loads])) continue;
    if (places[n].strides().back() != 1 ||
        !is_packable(writer, places[n], rows.strides[n], packed.pack))
      return false;
  }
  return is_small(places, rows.count() * kThreads);
}

/// Enough lanes to cover a row, but only a warp of them, which needs no barrier, where the rows
/// alone fill a GPU. If it is the rows that are adjacent in memory, each gets one thread.
int lane_bits(const std::vector<Place>& places, int64_t rows, int64_t packs) {
  constexpr int64_t kManyRows = 2048;
  constexpr int64_t kEnoughWarps = 16384;  // Twice what an H100 holds at once.
  const Place& largest = *std::ranges::max_element(places, {}, &Place::distinct_count);
  if (rows >= kManyRows && std::abs(largest.strides().back()) > 1) return 0;
  const int64_t lanes = std::clamp<int64_t>(packs, 1, rows >= kEnoughWarps ? 32 : kThreads);
  return std::bit_width(static_cast<uint64_t>(lanes - 1));
}

void bind_rows(ScriptWriter& writer, const Fusion& fusion, const Variant& general,
               const std::optional<Variant>& packed) {
  Binder& binder = writer.binder;
  const Extents shape = leading(evaluate(fusion.shape, binder.bindings()), -1);
  std::vector<Place> places;
  for (const Value load : fusion.loads) places.push_back(binder.read(load));
  const Axes order = all_axes(fusion.shape.size());
  std::vector<Place> results;
  for (const Value store : fusion.stores) results.push_back(binder.write(store, order));
  for (const Place& result : results) {  // A later pass may read what an earlier one wrote over.
    places.push_back(binder.writes_in_place() ? binder.allocate(result.dtype, result.shape(), order)
                                              : result);
  }
  int64_t width = 0;
  for (Place& place : places) {
    place = broadcast_leading(place, shape, 1);
    width = std::max(width, place.shape().back());
  }

  const Space rows(shape, places);
  const Variant& variant =
      packed && suits(*packed, writer, fusion, places, rows) ? *packed : general;
  const int bits =
      variant.lane_bits.value_or(lane_bits(places, rows.count(), ceil_div(width, variant.pack)));
  Words words = rows.words(shape.size()) << strides_along(places, -1) << bits;
  for (const Extent& extent : variant.extents) words << extent.evaluate(binder.bindings());
  writer.launch(variant.entry, rows.count() << bits, std::move(words),
                rows.count() * width * std::ssize(fusion.body));
  for (size_t s = 0; s < results.size(); ++s)
    binder.copy(places[fusion.loads.size() + s], results[s]);
}

}  // namespace

bool is_short_enough(const Fusion& rows) { return general_rows(rows).has_value(); }

Bind lower_rows(const Fusion& fusion, Unit& unit) {
  const Variant general(fusion, general_rows(fusion).value(), unit);
  std::optional<Variant> packed;
  if (const auto code = packed_rows(fusion, lanes_for(fusion.loads, fusion.stores)))
    packed.emplace(fusion, *code, unit);
  return [&fusion, general, packed](ScriptWriter& writer) {
    bind_rows(writer, fusion, general, packed);
  };
}

}  // namespace pippin::gpu
