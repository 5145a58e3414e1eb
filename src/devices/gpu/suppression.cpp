#include "ops/suppression.h"

#include "devices/gpu/kernels.h"

namespace pippin::gpu {
namespace {

// A group for each image. Each turn strikes out what the last box overlaps, and finds the best that
// is left. A box has a key that orders it by score and then by position, or 0 once it is out.
constexpr std::string_view kSuppressionText = R"(
  typedef i64 Index;
  SHARED u64 exchange[256];
  const int lanes = 256, lane = THREAD;
  GLOBAL const f32* const corners = AT(f32, p.corners) + GROUP * p.boxes * 4;
  GLOBAL const i64* const classes = AT(i64, p.classes) + GROUP * p.boxes;
  GLOBAL u64* const keys = AT(u64, p.keys) + GROUP * p.boxes;
  for (Index i = lane; i < p.boxes; i += lanes) {
    const f32 score = AT(f32, p.scores)[GROUP * p.boxes + i];
    const u32 bits = score == 0 ? 0 : as_uint(score);
    keys[i] = score != score ? 0 : (u64)(score < 0 ? ~bits : bits | 0x80000000u) << 32 | ~(u32)i;
  }
  Index taken = -1;
  for (Index turn = 0; turn < p.count; ++turn) {
    u64 best = 0;
    for (Index i = lane; i < p.boxes; i += lanes) {
      if (taken >= 0 && keys[i] != 0 && classes[i] == classes[taken]) {
        GLOBAL const f32* const a = corners + 4 * i;
        GLOBAL const f32* const b = corners + 4 * taken;
        const f32 width = (b[2] < a[2] ? b[2] : a[2]) - (a[0] < b[0] ? b[0] : a[0]);
        const f32 height = (b[3] < a[3] ? b[3] : a[3]) - (a[1] < b[1] ? b[1] : a[1]);
        const f32 areas = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]);
        const f32 overlap = width <= 0 || height <= 0 ? 0 : width * height / (areas - width * height);
        if (i == taken || overlap > *AT(f32, p.threshold)) keys[i] = 0;
      }
      if (keys[i] > best) best = keys[i];
    }
    ACROSS_LANES(u64, best, best > other ? best : other);
    taken = best == 0 ? -1 : (Index)~(u32)best;
    if (lane == 0) AT(i64, p.y)[GROUP * p.count + turn] = taken;
  }
)";

}  // namespace

Bind lower_suppress(const Fusion& fusion, Unit& unit) {
  const Entry entry =
      unit.add("suppress", "corners, scores, classes, threshold, y, keys, boxes, count",
               std::string(kSuppressionText));
  return [node = fusion.alone, entry](ScriptWriter& writer) {
    Binder& binder = writer.binder;
    Words words;
    for (const Value operand : node->operands) words << binder.read_dense(operand);
    const Extents shape = binder.shape_of(node.operand(1));
    check(shape.back() <= INT32_MAX, "there are too many boxes for a GPU");
    const Place y = binder.write_dense(node);
    words << y << binder.allocate(DType::u64, shape, all_axes(shape.size())) << shape.back()
          << y.shape().back();
    if (y.byte_count() > 0) writer.launch_groups(entry, element_count(leading(shape, -1)), words);
  };
}

}  // namespace pippin::gpu
