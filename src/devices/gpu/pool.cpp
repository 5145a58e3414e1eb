#include "devices/gpu/kernels.h"
#include "devices/gpu/window.h"
#include "ops/reductions.h"

namespace pippin::gpu {
namespace {

// A thread takes `lanes` adjacent channels of one result.
constexpr std::string_view kPoolText = R"(
  typedef i64 Index;
  typedef struct ALIGNED($from) { $X at[$lanes]; } Operands;
  typedef struct ALIGNED($to) { $Y at[$lanes]; } Results;
  const Index packs = p.channels / $lanes;
  if (ITEM >= p.count * packs) return;
  const Index row = QUOTIENT(ITEM, packs), channel = (ITEM - row * packs) * $lanes;
  LOCATE(row);
  $start
  $T totals[$lanes];
  EACH(l, $lanes) totals[l] = $identity;
  for (Index tap = 0; tap < p.taps; ++tap) {
    Index a_at = channel * p.steps[0], b_at = 0;
    bool is_inside = true;
    $tap
    if (is_inside) {
      const Operands pack = *(GLOBAL const Operands*)(PLACE($X, 0) + a_at);
      EACH(l, $lanes) {
        const $T x = $load;
        totals[l] = $combined;
      }
    }
  }
  $count
  Results results;
  EACH(l, $lanes) results.at[l] = $result;
  *(GLOBAL Results*)(PLACE($Y, 1) + channel * p.steps[1]) = results;
)";

// An average counts the positions from `lowest` up to `highest`.
constexpr std::string_view kCount = R"(
  Index counted = 1;
  EACH(axis, LENGTH(p.window)) {
    Index along = 0;
    for (Index i = 0; i < p.window[axis]; ++i) {
      const Index position = corner[axis] + i * p.dilations[axis];
      along += position >= p.lowest[axis] && position < p.highest[axis];
    }
    counted *= along;
  })";

Entry add_pool(Value node, int lanes, Unit& unit) {
  const Pool& op = *op_of<Pool>(node);
  const DType from = node.operand(0).dtype();
  const DType dtype = widened(from);
  const bool is_max = op.kind == Pool::Kind::max;
  const Reduction kind = is_max ? Reduction::max : Reduction::sum;
  const size_t axes = op.window.size();
  const auto alignment = [&](DType of) {
    return std::to_string(std::min<int64_t>(16, lanes * size_of(of)));
  };
  return unit.add(
      lanes > 1 ? "packed_pool" : "pool",
      text("{0}, steps[2], channels, taps, {1}, lowest[{2}], highest[{2}]",
           Space::fields(axes + 1, 2), window_fields(axes), axes),
      fill(kPoolText, {{"lanes", std::to_string(lanes)},
                       {"T", type_name(dtype)},
                       {"X", type_name(from)},
                       {"Y", type_name(node.dtype())},
                       {"from", alignment(from)},
                       {"to", alignment(node.dtype())},
                       {"start", std::string(kWindowStart)},
                       {"tap", std::string(kWindowTap)},
                       {"identity", number(dtype, identity(kind))},
                       {"load", converted(from, dtype, "pack.at[l]")},
                       {"combined", computed(combiner(kind), dtype, "totals[l]", "x")},
                       {"count", std::string(is_max ? "" : kCount)},
                       {"result", converted(dtype, node.dtype(),
                                            is_max ? "totals[l]" : "(totals[l] / counted)")}}));
}

/// `tensors` have their channels as their last axis.
bool suits_packs(const ScriptWriter& writer, const std::vector<Place>& tensors, int lanes) {
  return std::ranges::all_of(tensors, [&](const Place& place) {
    return place.strides().back() == 1 &&
           is_packable(writer, place, leading(place.strides(), -1), lanes);
  });
}

}  // namespace

Bind lower_pool(const Fusion& fusion, Unit& unit) {
  const Value node = fusion.alone;
  const Pool& op = *op_of<Pool>(node);
  const size_t axes = op.window.size();
  const Entry general = add_pool(node, 1, unit);
  const int lanes = lanes_for(node->operands, fusion.stores);
  std::optional<Entry> packed;
  if (node.dim(1).is_constant() && node.dim(1).value() % lanes == 0)
    packed = add_pool(node, lanes, unit);

  return [node, &op, axes, general, packed, lanes](ScriptWriter& writer) {
    Binder& binder = writer.binder;
    const Axes order = channels_last(node.rank());
    const Place x = binder.read(node.operand(0));
    const Place y = binder.write(node, order);
    const std::vector<Place> places{images_of(x), y.transposed(order)};
    Extents lowest = Extents::filled(axes, 0);
    Extents highest = spatial(x.shape());
    for (size_t axis = 0; op.kind == Pool::Kind::padded_average && axis < axes; ++axis) {
      lowest[axis] -= op.sliding.before[axis].evaluate(binder.bindings());
      highest[axis] += op.sliding.after[axis].evaluate(binder.bindings());
    }
    const int64_t taps = element_count(op.window);
    const int64_t count = element_count(y.shape());
    Words words = Space(leading(places[1].shape(), -1), places).words(axes + 1);
    words << strides_along(places, -1) << y.shape()[1] << taps
          << window_words(op.sliding, binder.bindings(), x, Layout::dense(op.window), y.shape())
          << reversed(lowest) << reversed(highest);
    const bool packs = packed && suits_packs(writer, {x.transposed(order), places[1]}, lanes);
    writer.launch(packs ? *packed : general, packs ? count / lanes : count, std::move(words),
                  checked_mul(count, taps));
  };
}

}  // namespace pippin::gpu
