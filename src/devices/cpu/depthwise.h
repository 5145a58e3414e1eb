#pragma once

#include "devices/cpu/epilogue.h"
#include "devices/cpu/windows.h"

namespace pippin::cpu {

/// Whether it is a conv in which each channel gives one channel.
bool is_depthwise(Value node);

/// Its constant weights as f32, with the channels last. They are too few to be worth keeping
/// narrow.
PackPlan plan_depthwise(const Machine& machine, Value conv);

void bind_depthwise(const Binding& binding);

/// A depthwise conv and its epilogue, on lines of input that may lie anywhere.
class Depthwise {
 public:
  Depthwise(const Binding& binding, const Fusion& fusion, ConvEpilogue::Result result,
            ScratchPlan& plan);

  const Windows& windows() const { return windows_; }
  /// Of the sums.
  int64_t pitch() const { return epilogue_.pitch(); }
  int64_t flops() const { return flops_; }

  /// `locate(position)` gives a line of the input, whose pixels are `input_pitch` floats apart.
  void run(const Frame& frame, std::byte* scratch, const Windows::Run& run, const auto& locate,
           int64_t input_pitch, float* sums) const {
    const float* weights = constant_ ? constant_ : frame.floats(fed_);
    int64_t line_count = 0;
    for_each_line(windows_.outer_axes(), trailing(run.line, 1),
                  [&](const Extents& position, const Extents& tap) {
                    lines_.in(scratch)[line_count++] = {locate(position),
                                                        weights + offset_of(tap, tap_strides_)};
                  });
    const Finish finish = epilogue_.start(frame, run.rows.begin);
    slide_({.lines = lines_.in(scratch),
            .line_count = line_count,
            .axis = windows_.last_axis(),
            .pitch = input_pitch,
            .weight_pitch = tap_strides_.back(),
            .first_pixel = run.pixels.begin,
            .pixels = run.pixels.size(),
            .columns = epilogue_.channels(),
            .out = sums,
            .out_pitch = pitch(),
            .finish = &finish});
    epilogue_.complete(frame, epilogue_scratch_.in(scratch), run.rows, sums);
  }

 private:
  Slide slide_;
  Windows windows_;
  const float* constant_ = nullptr;
  Address fed_;  // The weights, if they are not constant.
  Extents tap_strides_;
  ConvEpilogue epilogue_;
  int64_t flops_;
  ScratchPlan::Array<WindowLine> lines_;
  ScratchPlan::Array<std::byte> epilogue_scratch_;
};

}  // namespace pippin::cpu
