// Direct convolution: a product whose rows are the windows of the output pixels.

#include "devices/cpu/conv_input.h"
#include "ops/integer_products.h"

namespace pippin::cpu {

void bind_conv(const Binding& binding) {
  Binder& binder = binding.binder;
  const Value conv = binding.fusion.anchors[0];
  const Conv& op = *conv_of(conv);
  const Extents shape = binder.shape_of(conv);
  const Extents weights = binder.shape_of(conv.operand(1));
  const RowFormat format(binding);
  const ConvInput input(format, op, binder.read(conv.operand(0)), spatial(weights), spatial(shape),
                        binder.bindings());

  Product::Geometry geometry{
      .order = channels_last(conv.rank()), .sections = shape[0], .groups = op.groups};
  // Without weights to read there is nothing to tap, however large the window claims to be.
  if (element_count(weights) > 0) input.describe_taps(op, spatial(weights), geometry);
  Product product(binding, format, std::move(geometry));
  if (product.task_count() == 0) return;

  ScratchPlan plan = product.scratch();
  const auto staged = plan.add<float>(input.staged_words(product.most_rows()));
  const int64_t group_words = input.group_words();
  const std::string_view name = product.name("conv", "conv_bf16", "conv_int8");
  const int64_t flops = product.flops();
  const int64_t tasks = product.task_count();
  const int64_t cycles = product.cycles();
  Step step = binding.machine.step(
      name, tasks, cycles, plan.bytes(),
      [=, product = std::move(product)](const Frame& frame, Tasks& own, std::byte* scratch) {
        int64_t prepared_block = -1;
        while (const auto index = own.next()) {
          const Product::Task task = product.task(*index);
          if (group_words > 0 && std::exchange(prepared_block, task.block) != task.block) {
            input.prepare(frame, task.section, task.rows, staged.in(scratch),
                          product.row_table(scratch));
          }
          product.run(frame, scratch, task, task.group, task.group * group_words);
        }
      });
  step.flops = flops;
  binder.add(std::move(step));
}

}  // namespace pippin::cpu
