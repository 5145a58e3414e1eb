#include "devices/cpu/kernels.h"
#include "ops/movement.h"

namespace pippin::cpu {
namespace {

/// The order in which both the table and the result are dense, if that is not the usual one. A
/// channels-last picture then stays so, and its slices are whole pixels.
std::optional<Axes> shared_order(Binder& binder, Value gather) {
  if (gather.operand(1).rank() != 1) return std::nullopt;
  const Place table = binder.locate(gather.operand(0));
  const Axes order = memory_order(table.shape(), table.strides());
  const auto is_dense = [&](const Place& place) {
    return place.strides() == dense_strides(place.shape(), order);
  };
  const bool is_shared = order != all_axes(gather.rank()) && is_dense(table) &&
                         is_dense(binder.place_result(gather, order));
  return is_shared ? std::optional(order) : std::nullopt;
}

}  // namespace

void bind_gather(const Binding& binding) {
  constexpr int64_t kTaskBytes = 32 << 10;
  const auto& [machine, binder, fusion, packed] = binding;
  const Value node = fusion.alone;
  if (packed.contains(node->id)) return bind_compressed_gather(binding);
  const auto order = shared_order(binder, node);
  const int axis = order ? inverse(*order)[node.as<Gather>()->axis] : node.as<Gather>()->axis;
  const Place table =
      order ? binder.read(node.operand(0)).transposed(*order) : binder.read_dense(node.operand(0));
  const Place indices = binder.read_dense(node.operand(1));
  const Place out = order ? binder.write(node, *order) : binder.write_dense(node);
  if (out.byte_count() == 0) return;

  // The result is a list of slices, each copied whole.
  const int64_t length = table.shape()[axis];
  const int64_t count = element_count(indices.shape());
  const int64_t slices = element_count(leading(table.shape(), axis)) * count;
  const int64_t slice_bytes = out.byte_count() / slices;
  const int64_t tasks = std::min(slices, ceil_div(out.byte_count(), kTaskBytes));
  binder.add(machine.step(
      "gather", tasks, out.byte_count() / 4, 0, [=](const Frame& frame, Tasks& own, std::byte*) {
        while (const auto task = own.next()) {
          const Range part = even_part(slices, tasks, *task);
          for (int64_t slice = part.begin; slice < part.end; ++slice) {
            const int64_t position =
                Gather::position(indices.dtype, frame.at(indices), slice % count, length);
            std::memcpy(frame.at(out) + slice * slice_bytes,
                        frame.at(table) + (slice / count * length + position) * slice_bytes,
                        slice_bytes);
          }
        }
      }));
}

}  // namespace pippin::cpu
