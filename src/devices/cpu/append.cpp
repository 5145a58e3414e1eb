#include "devices/cpu/append.h"

#include <cstring>

#include "devices/cpu/loops.h"
#include "ops/append.h"

namespace pippin::cpu {
namespace {

/// A dense place for the result, which starts with the old cache's rows.
Place old_rows(Binder& binder, Value node) {
  const Value cache = node.operand(0);
  if (binder.shape_of(cache) == binder.shape_of(node)) return binder.write_over(node);
  const Place old = binder.read(cache);
  const Place out = binder.write_dense(node);
  Place front = out;
  front.layout.shape = old.shape();
  binder.copy(old, front);
  return out;
}

}  // namespace

/// A task is one head of one entry of the batch.
void bind_append(const Binding& binding) {
  Binder& binder = binding.binder;
  const Value node = binding.fusion.alone;
  const Place rows = binder.read(node.operand(1));
  const Place starts = binder.read_dense(node.operand(2));
  const Place out = old_rows(binder, node);
  if (out.byte_count() == 0) return;

  const int64_t used = node.as<Append>()->used.evaluate(binder.bindings());
  const int64_t heads = out.shape()[1];
  const int64_t count = rows.shape()[2];
  const int64_t size = out.shape()[3];
  const int64_t row_bytes = size * size_of(out.dtype);
  const int64_t last_start = std::min(binder.shape_of(node.operand(0))[2], used - count);
  const Block strides{nullptr, rows.strides()[2], rows.strides()[3]};
  const Loop copy = copy_loop(binding.machine.kernels, out.dtype, strides, {nullptr, size, 1});
  binder.add(binding.machine.step(
      "append", out.shape()[0] * heads, rows.byte_count() / 8, 0,
      [=](const Frame& frame, Tasks& own, std::byte*) {
        while (const auto task = own.next()) {
          const int64_t entry = *task / heads;
          const auto start = load_unaligned<int64_t>(frame.at(starts), entry);
          check(start >= 0 && start <= last_start,
                "the new rows start at {}, but the cache allows only 0 to {}", start, last_start);
          const int64_t first = entry * rows.strides()[0] + *task % heads * rows.strides()[1];
          std::byte* from = frame.at(rows) + first * size_of(out.dtype);
          std::byte* to = frame.at(out) + (*task * out.shape()[2] + start) * row_bytes;
          if (count > 0) copy({{to, size, 1}, {{from, strides.pitch, strides.step}}, count, size});
          std::memset(to + count * row_bytes, 0, (used - start - count) * row_bytes);
        }
      }));
}

}  // namespace pippin::cpu
