// Direct convolution. Each output pixel is a row of the product, read at one tap for each place in
// the window. Where the input needs padding or is not channels-last, a thread first stages the part
// that its block reads, which then stays in its own cache.

#include "devices/cpu/loops.h"
#include "devices/cpu/product.h"
#include "ops/sliding.h"

namespace pippin::cpu {
namespace {

class ConvInput {
 public:
  ConvInput(const KernelSet& kernels, const Conv& op, const Place& input, const Extents& window,
            const Extents& outputs, const Bindings& bindings)
      : kernels_(kernels),
        input_(input),
        channels_(input.shape()[1]),
        sizes_(spatial(input.shape())),
        before_(evaluate(op.sliding.before, bindings)),
        steps_(op.sliding.strides),
        outputs_(outputs),
        pixel_strides_(spatial(input.strides())) {
    is_staged_ = channels_ > 1 && input.strides()[1] != 1;
    for (size_t axis = 0; axis < outputs.size(); ++axis) {
      extents_.push_back(op.sliding.extent(axis, window[axis]).value());
      box_.push_back((outputs[axis] - 1) * steps_[axis] + extents_[axis]);
      is_staged_ |= before_[axis] > 0 || box_[axis] > sizes_[axis];
    }
    if (is_staged_) {
      pixel_strides_ = dense_strides(box_);
      for (int64_t& stride : pixel_strides_) stride = checked_mul(stride, channels_);
    }
  }

  /// Neighbouring taps whose channels follow on from each other become one deeper tap.
  void describe_taps(const Conv& op, Extents window, Product::Geometry& geometry) const {
    Extents strides = pixel_strides_;
    for (size_t axis = 0; axis < window.size(); ++axis) {
      strides[axis] = window[axis] > 1 ? strides[axis] * op.sliding.dilations[axis] : 0;
    }
    geometry.depth = channels_ / op.groups;
    if (op.groups == 1 && strides.back() == geometry.depth)
      geometry.depth *= std::exchange(window[window.size() - 1], 1);
    geometry.taps.clear();
    for_each_index(window,
                   [&](const Extents& tap) { geometry.taps.push_back(offset_of(tap, strides)); });
  }

  /// The floats that staging needs, for a block of up to `pixels`.
  int64_t staged_floats(int64_t pixels) const {
    if (!is_staged_) return 0;
    const int64_t lines = std::min(outputs_[0], ceil_div(pixels - 1, pixels_per_line()) + 1);
    return checked_mul((lines - 1) * steps_[0] + extents_[0], pixel_strides_[0]);
  }

  /// Fills `rows` with the address of each pixel's window, staging the input if need be.
  void prepare(const Frame& frame, int64_t image, Range pixels, float* staged,
               const float** rows) const {
    const float* origin =
        reinterpret_cast<const float*>(frame.at(input_)) + image * input_.strides()[0];
    Extents index = index_of(pixels.begin, outputs_);
    int64_t first_line = 0;
    if (is_staged_) {
      first_line = index[0];
      stage(origin, {first_line, (pixels.end - 1) / pixels_per_line() + 1}, staged);
      origin = staged;
    }
    Extents strides = pixel_strides_;
    for (size_t axis = 0; axis < strides.size(); ++axis)
      strides[axis] *= outputs_[axis] > 1 ? steps_[axis] : 0;
    for (int64_t i = 0; i < pixels.size(); ++i) {
      rows[i] = origin + (offset_of(index, strides) - first_line * strides[0]);
      advance(index, outputs_);
    }
  }

 private:
  /// A line is one step along the first spatial axis.
  int64_t pixels_per_line() const { return element_count(outputs_) / outputs_[0]; }

  /// Copies what these output lines read, with its padding, to dense channels-last memory.
  void stage(const float* image, Range lines, float* to) const {
    Extents box = box_;
    Extents start = before_;
    for (int64_t& coordinate : start) coordinate = -coordinate;
    box[0] = (lines.size() - 1) * steps_[0] + extents_[0];
    start[0] += lines.begin * steps_[0];

    const size_t last = box.size() - 1;
    const int64_t width = box[last];
    const int64_t left = std::clamp<int64_t>(-start[last], 0, width);
    const int64_t right = std::clamp<int64_t>(sizes_[last] - start[last], left, width);
    const Extents strides = spatial(input_.strides());
    for_each_index(leading(box, -1), [&](const Extents& outer) {
      int64_t offset = 0;
      bool inside = left < right;
      for (size_t axis = 0; axis < last && inside; ++axis) {
        const int64_t at = start[axis] + outer[axis];
        inside = at >= 0 && at < sizes_[axis];
        if (inside) offset += at * strides[axis];
      }
      std::fill_n(to, (inside ? left : width) * channels_, 0.0F);
      if (inside) {
        const float* from = image + offset + (start[last] + left) * strides[last];
        copy_block(kernels_, DType::f32,
                   {const_cast<float*>(from), strides[last], input_.strides()[1]},
                   {to + left * channels_, channels_, 1}, right - left, channels_);
        std::fill(to + right * channels_, to + width * channels_, 0.0F);
      }
      to += width * channels_;
    });
  }

  const KernelSet& kernels_;
  Place input_;
  int64_t channels_;
  // These have one entry for each spatial axis.
  Extents sizes_;
  Extents before_;
  Extents steps_;
  Extents outputs_;
  Extents pixel_strides_;  // Of what the rows point into.
  Extents extents_;        // Of a window.
  Extents box_;            // Of everything that is read, padding included.
  bool is_staged_ = false;
};

}  // namespace

void bind_conv(const Binding& binding) {
  Binder& binder = binding.binder;
  const Value conv = binding.fusion.anchors[0];
  const Conv& op = *conv.as<Conv>();
  const Extents shape = binder.shape_of(conv);
  const Extents weights = binder.shape_of(conv.operand(1));
  const ConvInput input(binding.machine.kernels, op, binder.read(conv.operand(0)), spatial(weights),
                        spatial(shape), binder.bindings());

  Product::Geometry geometry{
      .order = channels_last(conv.rank()), .sections = shape[0], .groups = op.groups};
  // Without weights to read there is nothing to tap, however large the window claims to be.
  if (element_count(weights) > 0) input.describe_taps(op, spatial(weights), geometry);
  Product product(binding, std::move(geometry));
  if (product.task_count() == 0) return;

  ScratchPlan plan = product.scratch();
  const auto staged = plan.add<float>(input.staged_floats(product.most_rows()));
  const int64_t group_channels = weights[1];
  const int64_t flops = product.flops();
  const int64_t tasks = product.task_count();
  Step step = binding.machine.step(
      "conv", tasks, flops / 16, plan.bytes(),
      [=, product = std::move(product)](const Frame& frame, Tasks& own, std::byte* scratch) {
        int64_t prepared_block = -1;
        while (const auto index = own.next()) {
          const Product::Task task = product.task(*index);
          if (group_channels > 0 && std::exchange(prepared_block, task.block) != task.block) {
            input.prepare(frame, task.section, task.rows, staged.in(scratch),
                          product.row_table(scratch));
          }
          product.run(frame, scratch, task, task.group, task.group * group_channels);
        }
      });
  step.flops = flops;
  binder.add(std::move(step));
}

}  // namespace pippin::cpu
