#include "devices/cpu/depthwise.h"

namespace pippin::cpu {
namespace {

/// For weights [channels, 1, window...] with the channels last.
Extents packed_strides(const Extents& shape) {
  Axes order = all_axes(shape.size());
  std::rotate(order.begin(), order.begin() + 1, order.end());
  return dense_strides(shape, order);
}

Windows windows_of(const Binder& binder, Value conv) {
  return {conv.as<Conv>()->sliding, spatial(binder.shape_of(conv.operand(1))),
          binder.shape_of(conv.operand(0)), binder.shape_of(conv), binder.bindings()};
}

}  // namespace

bool is_depthwise(Value node) {
  const auto* conv = node.as<Conv>();
  return conv && conv->groups > 1 && node.operand(1).dim(0) == conv->groups &&
         node.operand(1).dim(1) == 1;
}

PackPlan plan_depthwise(const Machine&, Value conv) {
  const Literal source = constant_weights(conv).value();
  const Extents& shape = source.view.shape;
  const auto pack = [from = source.view](std::byte* packed) {
    copy_elements(from, {packed, DType::f32, from.shape, packed_strides(from.shape)});
  };
  return {{{DType::f32, 1, element_count(spatial(shape)), shape[0]}, nullptr},
          {source, "cpu depthwise", element_count(shape) * size_of(DType::f32), pack}};
}

Depthwise::Depthwise(const Binding& binding, const Fusion& fusion, ConvEpilogue::Result result,
                     ScratchPlan& plan)
    : slide_(binding.machine.kernels.slide(Fold::weighted_sum)),
      windows_(windows_of(binding.binder, fusion.anchors[0])),
      epilogue_(binding, fusion, result),
      lines_(plan.add<WindowLine>(most_lines(windows_.outer_axes()))),
      epilogue_scratch_(plan.add<std::byte>(epilogue_.scratch_bytes())) {
  Binder& binder = binding.binder;
  const Value conv = fusion.anchors[0];
  const Extents shape = binder.shape_of(conv.operand(1));
  if (const auto found = binding.packed.find(conv->id); found != binding.packed.end()) {
    constant_ = reinterpret_cast<const float*>(found->second.data.get());
    tap_strides_ = spatial(packed_strides(shape));
  } else {
    const Place weights = binder.read_along(conv.operand(1), 0);
    fed_ = weights;
    tap_strides_ = spatial(weights.strides());
  }
  flops_ = convert<int64_t>(2.0 * static_cast<double>(element_count(binder.shape_of(conv))) *
                            static_cast<double>(element_count(spatial(shape))));
}

void bind_depthwise(const Binding& binding) {
  const auto& [machine, binder, fusion, packed] = binding;
  const Value conv = fusion.anchors[0];
  const Place input = binder.read_along(conv.operand(0), 1);
  ScratchPlan plan;
  const Depthwise depthwise(binding, fusion, ConvEpilogue::Result::stored, plan);
  if (element_count(binder.shape_of(conv)) == 0) return;

  const Windows& windows = depthwise.windows();
  const auto sums = plan.add<float>(windows.longest_run() * depthwise.pitch());
  const Extents strides = spatial(input.strides());
  Step step =
      machine.step("depthwise", windows.run_count(), depthwise.flops() / 8, plan.bytes(),
                   [=](const Frame& frame, Tasks& own, std::byte* scratch) {
                     while (const auto task = own.next()) {
                       const Windows::Run run = depthwise.windows().run(*task);
                       const float* image = frame.floats(input) + run.line[0] * input.strides()[0];
                       const auto locate = [&](const Extents& position) {
                         return image + offset_of(position, strides);
                       };
                       depthwise.run(frame, scratch, run, locate, strides.back(), sums.in(scratch));
                     }
                   });
  step.flops = depthwise.flops();
  binder.add(std::move(step));
}

}  // namespace pippin::cpu
