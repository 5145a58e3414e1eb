// Pooling over channels-last data. A task is a run of output pixels along the last spatial axis.

#include "devices/cpu/kernels.h"
#include "devices/cpu/loops.h"
#include "devices/cpu/windows.h"

namespace pippin::cpu {
namespace {

struct PoolKernel {
  const KernelSet& kernels;
  Pool::Kind kind;
  Place in;  // Both are [batch, spatial axes..., channels].
  Place out;
  Windows windows;

  int64_t channels = out.shape().back();
  int64_t pitch = round_up(channels, kMaxLanes);
  size_t last = out.shape().size() - 2;  // The axis along a line.
  Extents line_strides = trailing(in.strides(), 1);

  ScratchPlan plan{};
  ScratchPlan::Array<WindowLine> lines = plan.add<WindowLine>(most_lines(windows.outer_axes()));
  ScratchPlan::Array<float> totals = plan.add<float>(windows.longest_run() * pitch);
  ScratchPlan::Array<float> counts = plan.add<float>(windows.longest_run());

  void operator()(const Frame& frame, Tasks& own, std::byte* scratch) const {
    while (const auto task = own.next()) {
      const Windows::Run run = windows.run(*task);
      float* first = frame.floats(out) + offset_of(run.line, out.strides()) +
                     run.pixels.begin * out.strides()[last];
      const Block to{first, out.strides()[last], out.strides().back()};
      const Block kept{totals.in(scratch), pitch, 1};
      const bool is_direct = to.step == 1;
      if (kind == Pool::Kind::max) {
        fold(frame, scratch, run, {.to = is_direct ? first : nullptr, .to_pitch = to.pitch});
      } else {
        fold(frame, scratch, run, {});
        count(run, counts.in(scratch));
        kernels.apply(Fn::div, DType::f32)({is_direct ? to : kept,
                                            {kept, {counts.in(scratch), 1, 0}},
                                            run.pixels.size(),
                                            channels});
      }
      if (!is_direct) copy_block(kernels, DType::f32, kept, to, run.pixels.size(), channels);
    }
  }

  void fold(const Frame& frame, std::byte* scratch, const Windows::Run& run,
            const Finish& finish) const {
    const float* image = frame.floats(in) + run.line[0] * in.strides()[0];
    int64_t line_count = 0;
    for_each_line(
        windows.outer_axes(), trailing(run.line, 1), [&](const Extents& position, const Extents&) {
          lines.in(scratch)[line_count++] = {image + offset_of(position, line_strides), nullptr};
        });
    kernels.slide(kind == Pool::Kind::max ? Fold::max
                                          : Fold::sum)({.lines = lines.in(scratch),
                                                        .line_count = line_count,
                                                        .axis = windows.last_axis(),
                                                        .pitch = in.strides()[last],
                                                        .first_pixel = run.pixels.begin,
                                                        .pixels = run.pixels.size(),
                                                        .columns = channels,
                                                        .out = totals.in(scratch),
                                                        .out_pitch = pitch,
                                                        .finish = finish.to ? &finish : nullptr});
  }

  void count(const Windows::Run& run, float* divisors) const {
    const auto taps = [&](const WindowAxis& axis, int64_t output) {
      return static_cast<float>(
          Windows::taps(axis, output, kind == Pool::Kind::padded_average).size());
    };
    float outer = 1;
    for (size_t a = 1; a < run.line.size(); ++a) outer *= taps(windows.axis(a - 1), run.line[a]);
    for (int64_t i = 0; i < run.pixels.size(); ++i) {
      divisors[i] = outer * taps(windows.last_axis(), run.pixels.begin + i);
    }
  }
};

}  // namespace

void bind_pool(const Binding& binding) {
  const auto& [machine, binder, fusion, packed] = binding;
  const Value node = fusion.alone;
  const Pool& op = *node.as<Pool>();
  const Axes order = channels_last(node.rank());
  const Place in = binder.read_along(node.operand(0), 1);
  const Place out = binder.write(node, order);
  if (out.byte_count() == 0) return;

  const PoolKernel kernel{
      machine.kernels, op.kind, in.transposed(order), out.transposed(order),
      Windows(op.sliding, op.window, in.shape(), out.shape(), binder.bindings())};
  const auto flops = convert<int64_t>(static_cast<double>(element_count(out.shape())) *
                                      static_cast<double>(element_count(op.window)));
  Step step =
      machine.step("pool", kernel.windows.run_count(), flops / 4, kernel.plan.bytes(), kernel);
  step.flops = flops;
  binder.add(std::move(step));
}

}  // namespace pippin::cpu
