#include "devices/gpu/kernels.h"
#include "devices/gpu/window.h"
#include "ops/reductions.h"

namespace pippin::gpu {
namespace {

constexpr std::string_view kPoolText = R"(
  typedef i64 Index;
  if (ITEM >= p.count * p.channels) return;
  const Index row = QUOTIENT(ITEM, p.channels), channel = ITEM - row * p.channels;
  LOCATE(row);
  $start
  $T total = $identity;
  for (Index tap = 0; tap < p.taps; ++tap) {
    Index a_at = channel * p.steps[0], b_at = 0;
    bool is_inside = true;
    $tap
    if (is_inside) {
      const $T x = $load;
      total = $combined;
    }
  }
  $divide
  PLACE($Y, 1)[channel * p.steps[1]] = $result;
)";

// An average counts the positions from `lowest` up to `highest`.
constexpr std::string_view kDivide = R"(
  Index counted = 1;
  EACH(axis, LENGTH(p.window)) {
    Index along = 0;
    for (Index i = 0; i < p.window[axis]; ++i) {
      const Index position = corner[axis] + i * p.dilations[axis];
      along += position >= p.lowest[axis] && position < p.highest[axis];
    }
    counted *= along;
  }
  total /= counted;)";

}  // namespace

Bind lower_pool(const Fusion& fusion, Unit& unit) {
  const Value node = fusion.alone;
  const Pool& op = *op_of<Pool>(node);
  const DType from = node.operand(0).dtype();
  const DType dtype = widened(from);
  const Reduction kind = op.kind == Pool::Kind::max ? Reduction::max : Reduction::sum;
  const size_t axes = op.window.size();
  const Entry entry =
      unit.add("pool",
               text("{0}, steps[2], channels, taps, {1}, lowest[{2}], highest[{2}]",
                    Space::fields(axes + 1, 2), window_fields(axes), axes),
               fill(kPoolText,
                    {{"T", type_name(dtype)},
                     {"Y", type_name(node.dtype())},
                     {"start", std::string(kWindowStart)},
                     {"tap", std::string(kWindowTap)},
                     {"identity", number(dtype, identity(kind))},
                     {"load", converted(from, dtype, text("PLACE({}, 0)[a_at]", type_name(from)))},
                     {"combined", computed(combiner(kind), dtype, "total", "x")},
                     {"divide", std::string(kind == Reduction::sum ? kDivide : "")},
                     {"result", converted(dtype, node.dtype(), "total")}}));

  return [node, &op, axes, entry](ScriptWriter& writer) {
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
    writer.launch(entry, count, std::move(words), checked_mul(count, taps));
  };
}

}  // namespace pippin::gpu
