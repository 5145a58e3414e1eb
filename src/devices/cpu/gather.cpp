#include "devices/cpu/kernels.h"
#include "ops/movement.h"

namespace pippin::cpu {

void bind_gather(const Binding& binding) {
  constexpr int64_t kTaskBytes = 32 << 10;
  const auto& [machine, binder, fusion, packed] = binding;
  const Value node = fusion.alone;
  if (packed.contains(node->id)) return bind_compressed_gather(binding);
  const int axis = node.as<Gather>()->axis;
  const Place table = binder.read_dense(node.operand(0));
  const Place indices = binder.read_dense(node.operand(1));
  const Place out = binder.write_dense(node);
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
