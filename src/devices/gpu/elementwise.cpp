#include <algorithm>

#include "devices/gpu/kernels.h"

namespace pippin::gpu {
namespace {

using Values = std::span<const Value>;

std::string general_text(Values loads, Values body, Values stores) {
  Statements code;
  code.add("typedef i64 Index;\nif (ITEM >= p.count) return;\nLOCATE(ITEM);");
  size_t n = 0;
  const auto element = [&](Value v) { return text("*PLACE({}, {})", type_name(v.dtype()), n++); };
  for (const Value load : loads) code.define(load, loaded(load.dtype(), element(load)));
  code.compute(body);
  for (const Value store : stores) code.add(text("{} = {};", element(store), code.name_of(store)));
  return code.text();
}

/// Whether a pack of it may be one element many times, which its loads then have to check.
bool may_repeat(Value load, Values stores) { return load.shape() != stores[0].shape(); }

std::string packed_text(Values loads, Values body, Values stores, int lanes) {
  Statements code;
  std::string ending;
  code.add("typedef i32 Index;\nif (ITEM >= p.count) return;\nLOCATE(ITEM);");
  size_t n = 0;
  for (const Value load : loads) {
    const std::string type = type_name(load.dtype());
    code.add(
        may_repeat(load, stores)
            ? text("FETCH({0}, {1}, x{2}, PLACE({0}, {2}), p.strides[{2}] != 0);", type, lanes, n)
            : text("const {0}x{1} x{2} = LOAD({0}, {1}, PLACE({0}, {2}));", type, lanes, n));
    ++n;
  }
  for (const Value store : stores) {
    const std::string type = type_name(store.dtype());
    code.add(text("{}x{} x{};", type, lanes, n));
    ending += text("\n*(GLOBAL {0}x{1}*)PLACE({0}, {2}) = x{2};", type, lanes, n++);
  }
  code.add(text("EACH(l, {}) {{", lanes));
  n = 0;
  for (const Value load : loads) code.define(load, loaded(load.dtype(), text("x{}.at[l]", n++)));
  code.compute(body);
  for (const Value store : stores) code.add(text("x{}.at[l] = {};", n++, code.name_of(store)));
  code.add("}" + ending);
  return code.text();
}

/// A result lies in memory as its largest operand does.
Axes order_after(const std::vector<Place>& operands, const Extents& shape) {
  if (operands.empty()) return all_axes(shape.size());
  const Place& largest = *std::ranges::max_element(operands, {}, &Place::distinct_count);
  return memory_order(shape, largest.strides());
}

}  // namespace

int lanes_for(Values loads, Values stores) {
  const auto is_short = [](Value value) { return size_of(value.dtype()) <= 2; };
  return std::ranges::any_of(loads, is_short) || std::ranges::any_of(stores, is_short) ? 8 : 4;
}

bool is_packable(const ScriptWriter& writer, const Place& place, const Extents& strides,
                 int lanes) {
  return writer.alignment(place) >= std::min<int64_t>(16, lanes * size_of(place.dtype)) &&
         std::ranges::all_of(strides, [&](int64_t stride) { return stride % lanes == 0; });
}

ElementwiseKernel::ElementwiseKernel(Unit& unit, Values loads, Values body, Values stores)
    : rank_(stores[0].rank()), operations_(std::ssize(body)), lanes_(lanes_for(loads, stores)) {
  for (const Value load : loads) may_repeat_.push_back(may_repeat(load, stores));
  const std::string fields = Space::fields(rank_, loads.size() + stores.size());
  general_ = unit.add("elementwise", fields, general_text(loads, body, stores));
  packed_ = unit.add("packed_elementwise", fields, packed_text(loads, body, stores, lanes_));
}

void ElementwiseKernel::launch(ScriptWriter& writer, std::vector<Place> places) const {
  const size_t loads = may_repeat_.size();
  const Axes order = memory_order(places[loads].shape(), places[loads].strides());
  for (Place& place : places) place = place.transposed(order);
  Space space(places[loads].shape(), places);
  const int64_t flops = space.count() * operations_;

  bool packs = space.sizes[0] % lanes_ == 0 && is_small(places, space.count());
  for (size_t n = 0; packs && n < places.size(); ++n) {
    const Extents& strides = space.strides[n];
    packs = (n < loads && may_repeat_[n] && strides[0] == 0) ||
            (strides[0] == 1 && is_packable(writer, places[n], trailing(strides, 1), lanes_));
  }
  if (packs) space.pack(lanes_);
  writer.launch(packs ? packed_ : general_, space.count(), space.words(rank_), flops);
}

Bind lower_elementwise(const Fusion& fusion, Unit& unit) {
  const ElementwiseKernel kernel(unit, fusion.loads, fusion.body, fusion.stores);
  return [&fusion, kernel](ScriptWriter& writer) {
    Binder& binder = writer.binder;
    const Extents shape = evaluate(fusion.shape, binder.bindings());
    std::vector<Place> places;
    for (const Value load : fusion.loads)
      places.push_back(broadcast_place(binder.read(load), shape));
    const Axes order = order_after(places, shape);
    for (const Value store : fusion.stores) places.push_back(binder.write(store, order));
    kernel.launch(writer, std::move(places));
  };
}

}  // namespace pippin::gpu
