// The kernels that take indices. One that is out of range is reported in a status, and not used.

#include "ops/indexing.h"

#include "devices/gpu/kernels.h"
#include "ops/movement.h"

namespace pippin::gpu {
namespace {

/// Defines `position`, counted from the start, for the index in `element`.
std::string checked(DType dtype, const std::string& element, const std::string& length,
                    const std::string& status, Negative negative = Negative::from_end) {
  constexpr std::string_view kText = R"(
    const i64 index = (i64)$element;
    if (index < $lowest || index >= $length) FAIL($status, index);
    const i64 position = index < 0 ? index + $length : index;)";
  const bool wraps = negative == Negative::from_end && dtype != DType::u64;
  return fill(kText, {{"element", element},
                      {"lowest", wraps ? "-" + length : "0"},
                      {"length", length},
                      {"status", status}});
}

Address status_for_axis(ScriptWriter& writer, int64_t length) {
  return writer.status([length](int64_t index) {
    fail("the index {} is out of range for an axis of size {}", index, length);
  });
}

/// `place` over a result's `shape`, with `strides` for the axes from `first` on and 0 for others.
Place along(const Place& place, const Extents& shape, size_t first, const Extents& strides) {
  Place result{
      place.buffer, place.dtype, {shape, Extents::filled(shape.size(), 0), place.layout.offset}};
  std::ranges::copy(strides, result.layout.strides.begin() + first);
  return result;
}

}  // namespace

Bind lower_gather(const Fusion& fusion, Unit& unit) {
  constexpr std::string_view kText = R"(
    typedef i64 Index;
    if (ITEM >= p.count) return;
    LOCATE(ITEM);
    $check
    *PLACE($T, 2) = PLACE($T, 0)[position * p.step];
  )";
  const Value node = fusion.alone;
  const DType index_type = node.operand(1).dtype();
  const std::string index = text("*PLACE({}, 1)", type_name(index_type));
  const Entry entry =
      unit.add("gather", Space::fields(node.rank(), 3) + ", step, length, status",
               fill(kText, {{"T", bits_name(node.dtype())},
                            {"check", checked(index_type, index, "p.length", "p.status")}}));

  return [=](ScriptWriter& writer) {
    const int axis = node.as<Gather>()->axis;
    const Place x = writer.binder.read(node.operand(0));
    const Place indices = writer.binder.read(node.operand(1));
    const Place y = writer.binder.write(node, all_axes(node.rank()));
    Place source =
        along(x, y.shape(), axis + indices.shape().size(), trailing(x.strides(), axis + 1));
    std::copy_n(x.strides().begin(), axis, source.layout.strides.begin());
    const Space space(y.shape(), {source, along(indices, y.shape(), axis, indices.strides()), y});
    const int64_t length = x.shape()[axis];
    writer.launch(entry, space.count(),
                  space.words(node.rank())
                      << x.strides()[axis] << length << status_for_axis(writer, length));
  };
}

Bind lower_flat_index(const Fusion& fusion, Unit& unit) {
  const Value node = fusion.alone;
  const FlatIndex& op = *node.as<FlatIndex>();
  const size_t count = node->operands.size();
  std::string body =
      "typedef i64 Index;\nif (ITEM >= p.count) return;\nLOCATE(ITEM);\ni64 flat = 0;\n";
  for (size_t n = 0; n < count; ++n) {
    const DType dtype = node.operand(n).dtype();
    const std::string length = text("p.lengths[{}]", n);
    body += text("{{{}\nflat = flat * {} + position;\n}}\n",
                 checked(dtype, text("*PLACE({}, {})", type_name(dtype), n), length,
                         text("p.statuses[{}]", n), op.negative),
                 length);
  }
  const Entry entry = unit.add(
      "flat_index",
      text("{0}, lengths[{1}], statuses[{1}]", Space::fields(node.rank(), count + 1), count),
      body + text("*PLACE(i64, {}) = flat;", count));

  return [node, &op, entry](ScriptWriter& writer) {
    Binder& binder = writer.binder;
    const Extents shape = binder.shape_of(node);
    const Extents lengths = evaluate(op.sizes, binder.bindings());
    element_count(lengths);
    std::vector<Place> places;
    Words statuses;
    for (const Value operand : node->operands) {
      statuses << writer.status([&op, operand, length = lengths[places.size()]](int64_t index) {
        if (operand.dtype() == DType::u64) op.position(static_cast<uint64_t>(index), length);
        op.position(index, length);
      });
      places.push_back(broadcast_place(binder.read(operand), shape));
    }
    places.push_back(binder.write(node, all_axes(node.rank())));
    const Space space(shape, places);
    writer.launch(entry, space.count(), space.words(node.rank()) << lengths << statuses);
  };
}

// One thread applies all the updates to a line along the axis, which keeps them in order.
Bind lower_scatter(const Fusion& fusion, Unit& unit) {
  constexpr std::string_view kText = R"(
    typedef i64 Index;
    if (ITEM >= p.lines) return;
    const Index outer = QUOTIENT(ITEM, p.inner), inner = ITEM - outer * p.inner;
    for (Index i = 0; i < p.picks; ++i) {
      $check
      GLOBAL $T* const target = AT($T, p.y) + (outer * p.length + position) * p.inner + inner;
      const $T update = AT($T, p.updates)[(outer * p.picks + i) * p.inner + inner];
      *target = $combined;
    }
  )";
  const Value node = fusion.alone;
  const auto [axis, mode] = *node.as<Scatter>();
  const DType dtype = node.dtype();
  const DType index_type = node.operand(1).dtype();
  const std::string index = text("AT({}, p.indices)[i]", type_name(index_type));
  const std::string combined =
      mode == Update::replace
          ? "update"
          : computed(combiner(mode), dtype, loaded(dtype, "target[0]"), loaded(dtype, "update"));
  const Entry entry =
      unit.add("scatter", "y, indices, updates, lines, inner, picks, length, status",
               fill(kText, {{"T", type_name(dtype)},
                            {"check", checked(index_type, index, "p.length", "p.status")},
                            {"combined", combined}}));

  return [node, entry, axis = axis](ScriptWriter& writer) {
    const Place indices = writer.binder.read_dense(node.operand(1));
    const Place updates = writer.binder.read_dense(node.operand(2));
    const Place y = writer.binder.write_over(node);
    const int64_t inner = element_count(trailing(y.shape(), axis + 1));
    const int64_t lines = element_count(leading(y.shape(), axis)) * inner;
    const int64_t length = y.shape()[axis];
    writer.launch(entry, lines,
                  Words() << y << indices << updates << lines << inner
                          << element_count(indices.shape()) << length
                          << status_for_axis(writer, length));
  };
}

}  // namespace pippin::gpu
