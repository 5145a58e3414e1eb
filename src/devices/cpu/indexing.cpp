#include "ops/indexing.h"

#include "devices/cpu/kernels.h"
#include "devices/cpu/loops.h"
#include "ops/movement.h"

namespace pippin::cpu {
namespace {

/// The indices into one axis, broadcast to the result.
struct AxisIndices {
  Address origin;
  DType dtype;
  Extents strides;
  int64_t length;

  /// Takes this axis into the flat indices of a run of one row, which starts at `index`.
  void fold_into(std::span<int64_t> flat, const FlatIndex& op, const Frame& frame,
                 const Extents& index) const {
    const std::byte* data = frame.at(origin);
    const int64_t step = strides.back();
    int64_t at = offset_of(index, strides);
    visit_dtype(dtype, [&]<class T>(T) {
      if constexpr (std::is_integral_v<T>) {
        for (int64_t& position : flat) {
          position = position * length + op.position(load_unaligned<T>(data, at), length);
          at += step;
        }
      }
    });
  }
};

}  // namespace

void bind_flat_index(const Binding& binding) {
  constexpr int64_t kTaskElements = 2048;
  Binder& binder = binding.binder;
  const Value node = binding.fusion.alone;
  const FlatIndex* op = node.as<FlatIndex>();
  const Extents lengths = evaluate(op->sizes, binder.bindings());
  element_count(lengths);
  const Extents shape = node.rank() == 0 ? Extents{1} : binder.shape_of(node);
  std::vector<AxisIndices> axes;
  for (const Value operand : node->operands) {
    const Place place = binder.read(operand);
    axes.push_back({place, place.dtype, broadcast_strides(place.shape(), place.strides(), shape),
                    lengths[axes.size()]});
  }
  const Address out = binder.write_dense(node);

  const int64_t count = element_count(shape);
  const int64_t tasks = ceil_div(count, kTaskElements);
  binder.add(binding.machine.step(
      "flat_index", tasks, 2 * count * std::ssize(axes), 0,
      [=](const Frame& frame, Tasks& own, std::byte*) {
        auto* result = reinterpret_cast<int64_t*>(frame.at(out));
        while (const auto task = own.next()) {
          const Range part = even_part(count, tasks, *task);
          std::fill_n(result + part.begin, part.size(), 0);
          for (int64_t first = part.begin; first < part.end;) {
            const Extents index = index_of(first, shape);
            const int64_t end = std::min(part.end, first + shape.back() - index.back());
            for (const AxisIndices& axis : axes) {
              axis.fold_into({result + first, result + end}, *op, frame, index);
            }
            first = end;
          }
        }
      }));
}

/// Seen as [outer, axis, inner], a task has a range of the outer axis and one of the inner. It
/// takes every index in order, so no two threads meet at an element.
void bind_scatter(const Binding& binding) {
  constexpr int64_t kTaskElements = 4096;
  constexpr int64_t kTaskColumns = 256;
  const Machine& machine = binding.machine;
  Binder& binder = binding.binder;
  const Value node = binding.fusion.alone;
  const Scatter op = *node.as<Scatter>();
  const Place indices = binder.read_dense(node.operand(1));
  const Place updates = binder.read_dense(node.operand(2));
  const Place out = binder.write_over(node);
  if (updates.byte_count() == 0) return;

  const int64_t outer = element_count(leading(out.shape(), op.axis));
  const int64_t length = out.shape()[op.axis];
  const int64_t inner = element_count(trailing(out.shape(), op.axis + 1));
  const int64_t count = element_count(indices.shape());
  const int64_t size = size_of(out.dtype);
  const int64_t wanted = ceil_div(outer * count * inner, kTaskElements);
  const int64_t bands = std::min(outer, wanted);
  const int64_t strips = std::min(ceil_div(inner, kTaskColumns), ceil_div(wanted, bands));

  const Block rows{nullptr, 0, 1};
  const bool replaces = op.mode == Update::replace;
  const Loop loop = replaces ? copy_loop(machine.kernels, out.dtype, rows, rows)
                             : apply_loop(machine.kernels, combiner(op.mode), out.dtype);
  binder.add(machine.step(
      "scatter", bands * strips, updates.byte_count() / 4, 0,
      [=](const Frame& frame, Tasks& own, std::byte*) {
        while (const auto task = own.next()) {
          const Range band = even_part(outer, bands, *task / strips);
          const Range strip = even_part(inner, strips, *task % strips);
          const auto slices = [&](const Place& place, int64_t slice, int64_t per_row) {
            const int64_t first = (band.begin * per_row + slice) * inner + strip.begin;
            return Block{frame.at(place) + first * size, per_row * inner, 1};
          };
          for (int64_t i = 0; i < count; ++i) {
            const int64_t position = Gather::position(indices.dtype, frame.at(indices), i, length);
            const Block to = slices(out, position, length);
            const Block from = slices(updates, i, count);
            loop({to, {replaces ? from : to, from}, band.size(), strip.size()});
          }
        }
      }));
}

}  // namespace pippin::cpu
