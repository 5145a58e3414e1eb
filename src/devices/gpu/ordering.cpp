#include "ops/ordering.h"

#include "devices/gpu/kernels.h"

namespace pippin::gpu {
namespace {

/// The lines along an axis of a node's operand and of its result.
struct Lines {
  Lines(Binder& binder, Value node, int axis)
      : x(binder.read(node.operand(0))), y(binder.write(node, all_axes(node.rank()))) {
    Extents shape = x.shape();
    length = std::exchange(shape[axis], 1);
    const Space space(shape, {x, y});
    count = y.byte_count() == 0 ? 0 : space.count();
    words = space.words(shape.size()) << x.strides()[axis] << y.strides()[axis] << length;
  }

  static std::string fields(Value node) {
    return Space::fields(node.rank(), 2) + ", x_step, y_step, length";
  }

  Place x;
  Place y;
  int64_t count;
  int64_t length;
  Words words;
};

// One pass of a merge sort, on positions. Each element of a sorted run finds its rank by a binary
// search in the run beside it. No run needs more elements than are `wanted`.
constexpr std::string_view kMerge = R"(
  typedef i64 Index;
  if (ITEM >= p.count * p.length) return;
  const Index line = QUOTIENT(ITEM, p.length), i = ITEM - line * p.length;
  const Index within = i & (p.span - 1), beside = (i - within) ^ p.span;
  if (within >= p.wanted) return;
  LOCATE(line);
  GLOBAL const i64* const from = AT(i64, p.from) + line * p.length;
  const i64 own = p.span == 1 ? i : from[i];
  const $T mine = $mine;
  Index low = 0, high = p.span < p.wanted ? p.span : p.wanted;
  if (high > p.length - beside) high = p.length - beside;
  while (low < high) {
    const Index middle = (low + high) / 2;
    const i64 other = p.span == 1 ? beside : from[beside + middle];
    const $T theirs = $theirs;
    if (other < own ? !($leads) : $follows) low = middle + 1;
    else high = middle;
  }
  const Index rank = within + low;
  if (rank >= p.wanted) return;
  if (2 * p.span >= p.length) PLACE(i64, 1)[rank * p.y_step] = own;
  else AT(i64, p.to)[line * p.length + (i & -2 * p.span) + rank] = own;
)";

constexpr std::string_view kRunningSum = R"(
  typedef i64 Index;
  if (ITEM >= p.count) return;
  LOCATE(ITEM);
  $Sum total = 0;
  for (Index i = 0; i < p.length; ++i) {
    total += ($Sum)PLACE($T, 0)[i * p.x_step];
    PLACE($T, 1)[i * p.y_step] = ($T)total;
  }
)";

}  // namespace

Bind lower_argsort(const Fusion& fusion, Unit& unit) {
  const Value node = fusion.alone;
  const ArgSort& op = *node.as<ArgSort>();
  const DType dtype = node.operand(0).dtype();
  const auto element = [&](std::string_view position) {
    return loaded(dtype, text("PLACE({}, 0)[{} * p.x_step]", type_name(dtype), position));
  };
  const auto precedes = [&](std::string_view a, std::string_view b) {
    if (op.order == Order::descending) std::swap(a, b);
    return text("{0} < {1} || ({0} == {0} && {1} != {1})", a, b);
  };
  const Entry entry = unit.add("argsort", Lines::fields(node) + ", wanted, span, from, to",
                               fill(kMerge, {{"T", type_name(dtype)},
                                             {"mine", element("own")},
                                             {"theirs", element("other")},
                                             {"leads", precedes("mine", "theirs")},
                                             {"follows", precedes("theirs", "mine")}}));

  return [node, axis = op.axis, entry](ScriptWriter& writer) {
    const Lines lines(writer.binder, node, axis);
    const int64_t count = lines.count * lines.length;
    Place from = writer.binder.allocate(DType::i64, {count}, {0});
    Place to = writer.binder.allocate(DType::i64, {count}, {0});
    for (int64_t span = 1; span == 1 || span < lines.length; span *= 2) {
      writer.launch(entry, count,
                    Words(lines.words) << lines.y.shape()[axis] << span << from << to);
      std::swap(from, to);
    }
  };
}

Bind lower_cumsum(const Fusion& fusion, Unit& unit) {
  const Value node = fusion.alone;
  const Entry entry = unit.add(
      "cumsum", Lines::fields(node),
      fill(kRunningSum,
           {{"T", type_name(node.dtype())}, {"Sum", is_float(node.dtype()) ? "widest" : "u64"}}));
  return [=](ScriptWriter& writer) {
    const Lines lines(writer.binder, node, node.as<CumSum>()->axis);
    writer.launch(entry, lines.count, lines.words, lines.count * lines.length);
  };
}

}  // namespace pippin::gpu
