#include "devices/cpu/product.h"
#include "devices/cpu/staged_rows.h"

namespace pippin::cpu {

void bind_matmul(const Binding& binding) {
  Binder& binder = binding.binder;
  const Value matmul = binding.fusion.anchors[0];
  const Extents shape = binder.shape_of(matmul);
  const Extents batch = leading(shape, -2);
  const Place left = binder.read_along(matmul.operand(0), matmul.operand(0).rank() - 1);
  const int64_t depth = left.shape().back();

  // With one matrix of weights, all the leading axes are simply rows.
  const Extents matrices = leading(binder.shape_of(matmul.operand(1)), -2);
  const bool is_batched = element_count(matrices) > 1;
  const Extents matrix_strides = broadcast_strides(matrices, dense_strides(matrices), batch);
  const RowFormat format(binding);
  Product product(binding, format,
                  {.order = all_axes(shape.size()),
                   .sections = is_batched ? element_count(batch) : 1,
                   .depth = format.words(depth)});
  if (product.task_count() == 0) return;

  Extents left_shape = leading(shape, -1);
  left_shape.push_back(depth);
  const Place broadcast = broadcast_place(left, left_shape);
  const Space rows(left_shape, {&broadcast, 1}, false);
  const int64_t section_rows = shape[batch.size()];

  const std::string_view name = product.name("matmul", "matmul_bf16", "matmul_int8");
  const int64_t flops = product.flops();
  const int64_t tasks = product.task_count();
  const int64_t cycles = product.cycles();
  const StagedRows staging(format, depth);
  ScratchPlan plan = product.scratch();
  const auto staged = plan.add<float>(checked_mul(product.most_rows(), staging.pitch()));
  Step step = binding.machine.step(
      name, tasks, cycles, plan.bytes(),
      [=, product = std::move(product)](const Frame& frame, Tasks& own, std::byte* scratch) {
        int64_t tabled_block = -1;
        while (const auto index = own.next()) {
          const Product::Task task = product.task(*index);
          if (std::exchange(tabled_block, task.block) != task.block) {
            const int64_t first = task.section * section_rows;
            rows.locate(frame.at(left), {first + task.rows.begin, first + task.rows.end},
                        product.row_table(scratch));
            staging.stage({product.row_table(scratch), static_cast<size_t>(task.rows.size())},
                          staged.in(scratch));
          }
          product.run(frame, scratch, task,
                      offset_of(index_of(task.section, batch), matrix_strides), 0);
        }
      });
  step.flops = flops;
  binder.add(std::move(step));
}

}  // namespace pippin::cpu
