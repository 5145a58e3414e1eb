// Scalar programs that stand alone, and copies.

#include <atomic>

#include "devices/cpu/kernels.h"
#include "devices/cpu/tile_program.h"
#include "ops/elementwise.h"

namespace pippin::cpu {
namespace {

/// Elements in a task: enough to hide the cost of taking it.
constexpr int64_t kTaskElements = 8192;

/// Results are laid out as the largest operand is, so a channels-last value stays channels-last.
Axes result_order(const Fusion& fusion, std::span<const Place> loads) {
  const size_t rank = fusion.shape.size();
  Axes order = all_axes(rank);
  int64_t largest = 0;
  for (const Place& load : loads) {
    if (load.shape().size() != rank || load.distinct_count() <= largest) continue;
    largest = load.distinct_count();
    order = memory_order(load.shape(), load.strides());
  }
  if (fusion.by_rows) {
    const auto last = std::find(order.begin(), order.end(), rank - 1);
    std::rotate(last, last + 1, order.end());
  }
  return order;
}

}  // namespace

Step program_step(const Machine& machine, std::string_view name, TileProgram program,
                  int64_t elements) {
  const Space& space = program.space;
  // Long rows are cut into pieces, and short ones are taken several tiles at a time. An equal
  // number of bands for each thread leaves it the rows that it had in the product before.
  const int64_t row_elements = std::max<int64_t>(elements / space.rows, 1);
  const int64_t band_rows = std::max(kTaskElements / row_elements, program.tile_rows);
  const int64_t bands =
      std::min(space.rows, round_up(ceil_div(space.rows, band_rows), machine.threads));
  const int64_t task_columns =
      round_up(std::max<int64_t>(kTaskElements / program.tile_rows, 1), program.tile_columns);
  const int64_t pieces = ceil_div(space.columns, task_columns);
  const int64_t tasks = bands * pieces;
  int64_t ops = 1;
  for (const auto& instruction : program.instructions) ops += instruction.op_count;
  const int64_t work = elements * ops / 8;
  const int64_t scratch_bytes = program.scratch_bytes;
  return machine.step(
      name, tasks, work, scratch_bytes,
      [=, program = std::move(program)](const Frame& frame, Tasks& own, std::byte* scratch) {
        while (const auto task = own.next()) {
          const int64_t column = *task % pieces * task_columns;
          program.run(frame, scratch, even_part(program.space.rows, bands, *task / pieces),
                      {column, std::min(column + task_columns, program.space.columns)});
        }
        if (program.bypasses_caches) std::atomic_thread_fence(std::memory_order_seq_cst);
      });
}

void bind_program(const Binding& binding) {
  const auto& [machine, binder, fusion, packed] = binding;
  ProgramSetting setting{machine.kernels, binder.bindings()};
  for (const Value load : fusion.loads) setting.loads.push_back(binder.read(load));
  setting.order = result_order(fusion, setting.loads);
  for (const Value store : fusion.stores)
    setting.stores.push_back(binder.write(store, setting.order));
  setting.in_place = binder.writes_in_place();

  const auto is_empty = [](const Place& place) { return place.byte_count() == 0; };
  if (std::all_of(setting.stores.begin(), setting.stores.end(), is_empty)) return;
  if (!fusion.by_rows)
    setting.order = memory_order(setting.stores[0].shape(), setting.stores[0].strides());

  int64_t elements = 0;
  int64_t flops = 0;
  for (const Value node : fusion.body) {
    const Value widest = node.as<Reduce>() ? node.operand(0) : node;
    const int64_t count = element_count(binder.shape_of(widest));
    elements = std::max(elements, count);
    if (node.as<Apply>() || node.as<Reduce>()) flops += count;
  }
  Step step = program_step(machine, fusion.by_rows ? "rows" : "elementwise",
                           compile_program(fusion, setting), elements);
  step.flops = flops;
  binder.add(std::move(step));
}

Step copy_step(const Machine& machine, const Place& from, const Place& to) {
  return program_step(machine, "copy", compile_copy(machine.kernels, from, to),
                      element_count(to.shape()));
}

}  // namespace pippin::cpu
