#include "devices/cpu/loops.h"
#include "devices/cpu/product.h"
#include "devices/cpu/staged_rows.h"

namespace pippin::cpu {

void bind_matmul(const Binding& binding) {
  Binder& binder = binding.binder;
  const Value matmul = binding.fusion.anchors[0];
  const Extents shape = binder.shape_of(matmul);
  const Extents batch = leading(shape, -2);
  const RowFormat format(binding);
  // A matrix that lies transposed, as for a gradient of weights, is turned a block at a time.
  const Place given = binder.locate(matmul.operand(0));
  const bool is_turned = format.arithmetic() == Arithmetic::f32 && shape.size() == 2 &&
                         given.strides()[0] == 1 && given.strides()[1] > 1;
  const Place left = is_turned ? binder.read(matmul.operand(0))
                               : binder.read_along(matmul.operand(0), matmul.operand(0).rank() - 1);
  const int64_t depth = left.shape().back();

  // With one matrix of weights, all the leading axes are simply rows.
  const Extents matrices = leading(binder.shape_of(matmul.operand(1)), -2);
  const bool is_batched = element_count(matrices) > 1;
  const Extents matrix_strides = broadcast_strides(matrices, dense_strides(matrices), batch);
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
  const int64_t pitch = is_turned ? round_up(depth, kMaxLanes) + kMaxLanes : staging.pitch();
  const auto staged = plan.add<float>(checked_mul(product.most_rows(), pitch));
  const auto turn = [=, &kernels = binding.machine.kernels](std::span<const float*> table,
                                                            float* to) {
    const Block from{const_cast<float*>(table[0]), 1, left.strides()[1]};
    copy_block(kernels, DType::f32, from, {to, pitch, 1}, std::ssize(table), depth);
    for (const float*& row : table) row = std::exchange(to, to + pitch);
  };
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
            const std::span table(product.row_table(scratch), task.rows.size());
            is_turned ? turn(table, staged.in(scratch)) : staging.stage(table, staged.in(scratch));
          }
          product.run(frame, scratch, task,
                      offset_of(index_of(task.section, batch), matrix_strides), 0);
        }
      });
  step.flops = flops;
  binder.add(std::move(step));
}

}  // namespace pippin::cpu
