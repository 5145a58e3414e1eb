#include "devices/cpu/blocked.h"

#include "devices/cpu/loops.h"
#include "devices/cpu/product.h"
#include "devices/cpu/windows.h"

namespace pippin::cpu {
namespace {

/// A band's input should stay in L2, beside its results.
constexpr int64_t kStagedPixels = 1024;

bool gains_from_blocks(Binder& binder, Value node) {
  const Place input = binder.locate(node.operand(0));
  return input.strides()[1] != 1 && input.shape()[1] >= kMaxLanes && input.byte_count() > 0 &&
         element_count(binder.shape_of(node)) > 0;
}

/// Calls `visit(pixels, at)` for evenly spaced runs of the pixels in a band of one image, which are
/// counted from the band's first. `at` has a row for each, and a column for each channel.
void for_each_run(const Frame& frame, const Place& place, int64_t image, int64_t channel,
                  Range band, const auto& visit) {
  Extents sizes = spatial(place.shape());
  const Extents strides = spatial(place.strides());
  sizes[0] = band.size();
  size_t outer = sizes.size() - 1;
  int64_t count = sizes.back();
  while (outer > 0 && strides[outer - 1] == count * strides.back()) count *= sizes[--outer];

  float* first = frame.floats(place) + offset_of({image, channel, band.begin}, place.strides());
  int64_t pixel = 0;
  for_each_index(leading(sizes, static_cast<int>(outer)), [&](const Extents& index) {
    visit(Range{pixel, pixel + count},
          Block{first + offset_of(index, strides), strides.back(), place.strides()[1]});
    pixel += count;
  });
}

class ChannelBlocks {
 public:
  struct Task {
    int64_t image;
    Range channels;
    Range band;    ///< Along the first spatial axis of the result.
    Range pixels;  ///< The band's, in one image.
  };

  ChannelBlocks(const Binding& binding, Value node, const Sliding& sliding, const Extents& window,
                Fold fold, ScratchPlan& plan)
      : kernels_(&binding.machine.kernels),
        slide_(kernels_->slide(fold)),
        input_(binding.binder.read(node.operand(0))),
        axes_(window_axes(sliding, window, input_.shape(), binding.binder.bindings())),
        outputs_(spatial(binding.binder.shape_of(node))),
        strides_(dense_strides(spatial(input_.shape()))),
        tap_strides_(dense_strides(window)) {
    const WindowAxis& down = axes_[0];
    const int64_t lines = std::max(kStagedPixels / strides_[0], 2 * reach(1)) / down.step;
    const int64_t wanted = binding.machine.threads * kTasksForEachThread;
    const int64_t images = input_.shape()[0];
    const int64_t blocks = ceil_div(channels(), kMaxLanes);
    const int64_t bands = std::max(ceil_div(outputs_[0], std::max<int64_t>(lines, 1)),
                                   std::min(wanted / (images * blocks), outputs_[0]));
    tasks_ = {images, bands, blocks};
    const int64_t tallest = ceil_div(outputs_[0], bands);
    lines_ = plan.add<WindowLine>(most_lines({axes_.data(), axes_.size() - 1}));
    staged_ = plan.add<float>(std::min(reach(tallest), down.size) * strides_[0] * kMaxLanes);
    // A task's channels may start within the first vector, and are read as a whole one.
    sums_ = plan.add<float>(checked_mul(tallest * line_pixels() + 1, kMaxLanes));
  }

  const std::vector<WindowAxis>& axes() const { return axes_; }
  int64_t task_count() const { return element_count(tasks_); }
  Task task(int64_t index) const {
    const Extents at = index_of(index, tasks_);
    const Range band = even_part(outputs_[0], tasks_[1], at[1]);
    return {at[0],
            {at[2] * kMaxLanes, std::min((at[2] + 1) * kMaxLanes, channels())},
            band,
            {band.begin * line_pixels(), band.end * line_pixels()}};
  }

  /// Returns the task's results, `kMaxLanes` floats apart. Any weights are [window..., channels].
  float* run(const Frame& frame, std::byte* scratch, const Task& task, const float* weights) const {
    // The last block overlaps the one before it, since a whole vector is faster than a part.
    const int64_t channel = task.channels.end - kMaxLanes;
    const WindowAxis& down = axes_[0];
    const int64_t top = task.band.begin * down.step - down.before;
    const Range lines{std::clamp<int64_t>(top, 0, down.size),
                      std::clamp<int64_t>(top + reach(task.band.size()), 0, down.size)};
    float* staged = staged_.in(scratch);
    for_each_run(frame, input_, task.image, channel, lines, [&](Range pixels, const Block& from) {
      copy_block(*kernels_, DType::f32, from, {staged + pixels.begin * kMaxLanes, kMaxLanes, 1},
                 pixels.size(), kMaxLanes);
    });

    // From here on, the band is a layer of its own.
    std::array<WindowAxis, kMaxRank> axes;
    std::ranges::copy(axes_, axes.begin());
    axes[0].size = lines.size();
    axes[0].before = lines.begin - top;
    Extents outputs = outputs_;
    outputs[0] = task.band.size();
    const size_t last = outputs.size() - 1;
    WindowArgs args{.lines = lines_.in(scratch),
                    .axis = axes[last],
                    .pitch = kMaxLanes,
                    .weight_pitch = channels(),
                    .pixels = outputs[last],
                    .columns = kMaxLanes,
                    .out = sums_.in(scratch),
                    .out_pitch = kMaxLanes};
    for_each_index(leading(outputs, -1), [&](const Extents& line) {
      args.line_count = 0;
      for_each_line({axes.data(), last}, line, [&](const Extents& position, const Extents& tap) {
        lines_.in(scratch)[args.line_count++] = {
            staged + offset_of(position, strides_) * kMaxLanes,
            weights ? weights + offset_of(tap, tap_strides_) * channels() + channel : nullptr};
      });
      slide_(args);
      args.out += args.pixels * kMaxLanes;
    });
    return sums_.in(scratch) + (task.channels.begin - channel);
  }

 private:
  int64_t channels() const { return input_.shape()[1]; }
  int64_t line_pixels() const { return element_count(trailing(outputs_, 1)); }
  /// The lines of the input under so many of the result.
  int64_t reach(int64_t lines) const { return extent_of(axes_[0], lines); }

  const KernelSet* kernels_;
  Slide slide_;
  Place input_;
  std::vector<WindowAxis> axes_;
  Extents outputs_;
  Extents strides_;  // Of the staged input, in pixels.
  Extents tap_strides_;
  Extents tasks_;  // Images, bands and blocks.
  ScratchPlan::Array<WindowLine> lines_;
  ScratchPlan::Array<float> staged_;
  ScratchPlan::Array<float> sums_;
};

/// Adds a step that calls `body(frame, scratch, task)`.
void add_step(const Binding& binding, const ChannelBlocks& blocks, const ScratchPlan& plan,
              double flops, auto body) {
  Step step =
      binding.machine.step("blocked", blocks.task_count(), convert<int64_t>(flops / 4),
                           plan.bytes(), [=](const Frame& frame, Tasks& own, std::byte* scratch) {
                             while (const auto index = own.next())
                               body(frame, scratch, blocks, blocks.task(*index));
                           });
  step.flops = convert<int64_t>(flops);
  binding.binder.add(std::move(step));
}

double taps_of(const Extents& result, const Extents& window) {
  return static_cast<double>(element_count(result)) * static_cast<double>(element_count(window));
}

}  // namespace

bool bind_blocked_depthwise(const Binding& binding) {
  const auto& [machine, binder, fusion, packed] = binding;
  const Value conv = fusion.anchors[0];
  if (!packed.contains(conv->id) || !gains_from_blocks(binder, conv)) return false;
  const Extents window = spatial(binder.shape_of(conv.operand(1)));
  const Extents result = binder.shape_of(conv);
  ScratchPlan plan;
  const ChannelBlocks blocks(binding, conv, conv.as<Conv>()->sliding, window, Fold::weighted_sum,
                             plan);
  ProgramSetting setting = bind_epilogue(binding, channels_last(conv.rank()));
  setting.anchor_pitch = kMaxLanes;
  const TileProgram epilogue = compile_program(fusion, setting);
  const auto epilogue_scratch = plan.add<std::byte>(epilogue.scratch_bytes);
  const auto* weights = reinterpret_cast<const float*>(packed.at(conv->id).data.get());
  const int64_t pixels = element_count(spatial(result));
  add_step(binding, blocks, plan, 2 * taps_of(result, window),
           [=](const Frame& frame, std::byte* scratch, const auto& blocks, const auto& task) {
             const int64_t first = task.image * pixels;
             epilogue.run(frame, epilogue_scratch.in(scratch),
                          {first + task.pixels.begin, first + task.pixels.end}, task.channels,
                          blocks.run(frame, scratch, task, weights));
           });
  return true;
}

bool bind_blocked_pool(const Binding& binding) {
  const auto& [machine, binder, fusion, packed] = binding;
  const Value node = fusion.alone;
  if (!gains_from_blocks(binder, node)) return false;
  const Pool& op = *node.as<Pool>();
  const bool is_max = op.kind == Pool::Kind::max;
  ScratchPlan plan;
  const ChannelBlocks blocks(binding, node, op.sliding, op.window, is_max ? Fold::max : Fold::sum,
                             plan);
  const Place out = binder.write(node, channels_last(node.rank()));
  std::vector<float> divisors = pool_divisors(op.kind, blocks.axes(), spatial(out.shape()));
  add_step(binding, blocks, plan, taps_of(out.shape(), op.window),
           [=, &kernels = machine.kernels, divisors = std::move(divisors)](
               const Frame& frame, std::byte* scratch, const auto& blocks, const auto& task) {
             float* totals = blocks.run(frame, scratch, task, nullptr);
             const Block all{totals, kMaxLanes, 1};
             if (!is_max) {
               const Block counts{const_cast<float*>(&divisors[task.pixels.begin]), 1, 0};
               kernels.apply(Fn::div, DType::f32)(
                   {all, {all, counts}, task.pixels.size(), task.channels.size()});
             }
             for_each_run(frame, out, task.image, task.channels.begin, task.band,
                          [&](Range pixels, const Block& to) {
                            copy_block(kernels, DType::f32,
                                       {totals + pixels.begin * kMaxLanes, kMaxLanes, 1}, to,
                                       pixels.size(), task.channels.size());
                          });
           });
  return true;
}

}  // namespace pippin::cpu
