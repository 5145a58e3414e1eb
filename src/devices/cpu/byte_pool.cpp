// A task is a run of output pixels along the last spatial axis. Each place in the window is folded
// into it by one vector loop.

#include "devices/cpu/byte_pool.h"

#include "devices/cpu/loops.h"
#include "devices/cpu/windows.h"
#include "ops/integer_products.h"

namespace pippin::cpu {
namespace {

struct BytePool {
  const KernelSet& kernels;
  Place in;  // Both are [batch, spatial axes..., channels].
  Place out;
  Windows windows;

  int64_t channels = out.shape().back();
  size_t last = out.shape().size() - 2;  // The axis along a line.
  Extents line_strides = trailing(in.strides(), 1);
  Loop max = apply_loop(kernels, Fn::max, in.dtype);

  void operator()(const Frame& frame, Tasks& own, std::byte* peaks) const {
    while (const auto task = own.next()) {
      const Windows::Run run = windows.run(*task);
      std::memset(peaks, in.dtype == DType::i8 ? INT8_MIN : 0, run.pixels.size() * channels);
      std::byte* image = frame.at(in) + run.line[0] * in.strides()[0];
      for_each_line(windows.outer_axes(), trailing(run.line, 1),
                    [&](const Extents& position, const Extents&) {
                      fold(image + offset_of(position, line_strides), run.pixels, peaks);
                    });
      const int64_t pitch = out.strides()[last];
      std::byte* to = frame.at(out) + offset_of(run.line, out.strides()) + run.pixels.begin * pitch;
      copy_block(kernels, in.dtype, {peaks, channels, 1}, {to, pitch, out.strides().back()},
                 run.pixels.size(), channels);
    }
  }

  void fold(std::byte* line, Range pixels, std::byte* peaks) const {
    const WindowAxis& axis = windows.last_axis();
    const int64_t pitch = in.strides()[last];
    const Range taps{Windows::taps(axis, pixels.end - 1).begin,
                     Windows::taps(axis, pixels.begin).end};
    for (int64_t tap = taps.begin; tap < taps.end; ++tap) {
      // What the pixels read at this tap is a window too, whose taps are a step apart.
      const int64_t start = pixels.begin * axis.step + tap * axis.dilation - axis.before;
      const Range hit = Windows::taps({axis.size, pixels.size(), 1, axis.step, 0, 0}, start);
      if (hit.size() == 0) continue;
      const Block into{peaks + hit.begin * channels, channels, 1};
      const Block from{line + (start + hit.begin * axis.step) * pitch, axis.step * pitch, 1};
      max({into, {into, from}, hit.size(), channels});
    }
  }
};

}  // namespace

bool is_byte_pool(Value node) { return node.as<Pool>() && is_byte(node.dtype()); }

void bind_byte_pool(const Binding& binding) {
  const auto& [machine, binder, fusion, packed] = binding;
  const Value node = fusion.alone;
  const Pool& op = *node.as<Pool>();
  const Axes order = channels_last(node.rank());
  const Place in = binder.read_along(node.operand(0), 1);
  const Place out = binder.write(node, order);
  if (out.byte_count() == 0) return;

  const BytePool kernel{machine.kernels, in.transposed(order), out.transposed(order),
                        Windows(op.sliding, op.window, in.shape(), out.shape(), binder.bindings())};
  const auto flops = convert<int64_t>(static_cast<double>(out.byte_count()) *
                                      static_cast<double>(element_count(op.window)));
  Step step = machine.step("pool_int8", kernel.windows.run_count(), flops / 8,
                           kernel.windows.longest_run() * kernel.channels, kernel);
  step.flops = flops;
  binder.add(std::move(step));
}

}  // namespace pippin::cpu
