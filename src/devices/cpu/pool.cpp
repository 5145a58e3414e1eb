// Pooling over channels-last data. A task is a run of output pixels along the last spatial axis,
// into which each place in the window is folded by one vector loop.

#include "devices/cpu/kernels.h"
#include "devices/cpu/loops.h"
#include "ops/sliding.h"

namespace pippin::cpu {
namespace {

/// Floats of a task's totals, which stay in L1.
constexpr int64_t kTaskFloats = 4096;

/// One spatial axis.
struct PoolAxis {
  int64_t size;
  int64_t window;
  int64_t step;
  int64_t dilation;
  int64_t before;
  int64_t after;

  int64_t position(int64_t output, int64_t tap) const {
    return output * step + tap * dilation - before;
  }

  /// Those of `count` positions, `stride` apart from `first`, that lie in `bounds`.
  static Range inside(Range bounds, int64_t first, int64_t stride, int64_t count) {
    const auto reaching = [&](int64_t limit) {
      return std::min(count, ceil_div(std::max<int64_t>(limit - first, 0), stride));
    };
    return {reaching(bounds.begin), reaching(bounds.end)};
  }
  Range taps(int64_t output, bool with_padding = false) const {
    return inside(with_padding ? Range{-before, size + after} : Range{0, size}, position(output, 0),
                  dilation, window);
  }
};

struct PoolKernel {
  const KernelSet& kernels;
  Pool::Kind kind;
  Place in;  // Both are [batch, spatial axes..., channels].
  Place out;
  std::vector<PoolAxis> axes;

  int64_t channels = out.shape().back();
  int64_t width = out.shape()[axes.size()];
  int64_t task_pixels = std::clamp<int64_t>(kTaskFloats / channels, 1, width);
  int64_t runs = ceil_div(width, task_pixels);
  Extents lines = leading(out.shape(), -2);

  ScratchPlan plan{};
  ScratchPlan::Array<float> totals = plan.add<float>(task_pixels * channels);
  ScratchPlan::Array<float> counts = plan.add<float>(task_pixels);

  void operator()(const Frame& frame, Tasks& own, std::byte* scratch) const {
    while (const auto task = own.next()) {
      const Extents line = index_of(*task / runs, lines);
      const int64_t first = *task % runs * task_pixels;
      const Range pixels{first, std::min(first + task_pixels, width)};
      const Block block{totals.in(scratch), channels, 1};
      fold(reinterpret_cast<float*>(frame.at(in)), line, pixels, totals.in(scratch));
      if (kind != Pool::Kind::max) {
        count(line, pixels, counts.in(scratch));
        kernels.apply(Fn::div, DType::f32)(
            {block, {block, {counts.in(scratch), 1, 0}}, pixels.size(), channels});
      }
      const int64_t pitch = out.strides()[axes.size()];
      float* to =
          reinterpret_cast<float*>(frame.at(out)) + offset_of(line, out.strides()) + first * pitch;
      copy_block(kernels, DType::f32, block, {to, pitch, out.strides().back()}, pixels.size(),
                 channels);
    }
  }

  void fold(float* input, const Extents& line, Range pixels, float* sums) const {
    const Reduction reduction = kind == Pool::Kind::max ? Reduction::max : Reduction::sum;
    const Loop combine = kernels.apply(combiner(reduction), DType::f32);
    std::fill_n(sums, pixels.size() * channels, static_cast<float>(identity(reduction)));

    Extents outer_taps;
    for (size_t a = 0; a + 1 < axes.size(); ++a)
      outer_taps.push_back(axes[a].taps(line[a + 1]).size());
    const PoolAxis& last = axes.back();
    const int64_t stride = in.strides()[axes.size()];
    for_each_index(outer_taps, [&](const Extents& outer) {
      float* source = input + line[0] * in.strides()[0];
      for (size_t a = 0; a < outer.size(); ++a) {
        source += axes[a].position(line[a + 1], axes[a].taps(line[a + 1]).begin + outer[a]) *
                  in.strides()[a + 1];
      }
      for (int64_t tap = last.taps(pixels.end - 1).begin; tap < last.taps(pixels.begin).end;
           ++tap) {
        const Range hit = PoolAxis::inside({0, last.size}, last.position(pixels.begin, tap),
                                           last.step, pixels.size());
        if (hit.size() == 0) continue;
        const Block into{sums + hit.begin * channels, channels, 1};
        const Block from{source + last.position(pixels.begin + hit.begin, tap) * stride,
                         last.step * stride, 1};
        combine({into, {into, from}, hit.size(), channels});
      }
    });
  }

  void count(const Extents& line, Range pixels, float* divisors) const {
    const bool with_padding = kind == Pool::Kind::padded_average;
    float outer = 1;
    for (size_t a = 0; a + 1 < axes.size(); ++a)
      outer *= static_cast<float>(axes[a].taps(line[a + 1], with_padding).size());
    for (int64_t i = 0; i < pixels.size(); ++i) {
      divisors[i] =
          outer * static_cast<float>(axes.back().taps(pixels.begin + i, with_padding).size());
    }
  }
};

}  // namespace

void bind_pool(const Binding& binding) {
  const auto& [machine, binder, fusion, packed] = binding;
  const Value node = fusion.alone;
  const Pool& op = *node.as<Pool>();
  const Axes order = channels_last(node.rank());
  const Place in = binder.read_along(node.operand(0), 1).transposed(order);
  const Place out = binder.write(node, order).transposed(order);
  if (out.byte_count() == 0) return;

  std::vector<PoolAxis> axes;
  for (size_t a = 0; a < op.window.size(); ++a) {
    axes.push_back({in.shape()[a + 1], op.window[a], op.sliding.strides[a], op.sliding.dilations[a],
                    op.sliding.before[a].evaluate(binder.bindings()),
                    op.sliding.after[a].evaluate(binder.bindings())});
  }
  const PoolKernel kernel{machine.kernels, op.kind, in, out, std::move(axes)};
  const auto flops = convert<int64_t>(static_cast<double>(element_count(out.shape())) *
                                      static_cast<double>(element_count(op.window)));
  Step step = machine.step("pool", element_count(kernel.lines) * kernel.runs, flops / 4,
                           kernel.plan.bytes(), kernel);
  step.flops = flops;
  binder.add(std::move(step));
}

}  // namespace pippin::cpu
