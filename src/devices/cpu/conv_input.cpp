#include "devices/cpu/conv_input.h"

namespace pippin::cpu {

ConvInput::ConvInput(const RowFormat& format, const Conv& op, const Place& input,
                     const Extents& window, const Extents& outputs, const Bindings& bindings)
    : format_(format),
      input_(input),
      groups_(op.groups),
      group_channels_(input.shape()[1] / op.groups),
      sizes_(spatial(input.shape())),
      before_(evaluate(op.sliding.before, bindings)),
      steps_(op.sliding.strides),
      outputs_(outputs),
      pixel_strides_(spatial(input.strides())) {
  is_staged_ =
      (input.shape()[1] > 1 && input.strides()[1] != 1) || !format.is_native(group_channels_);
  for (size_t axis = 0; axis < outputs.size(); ++axis) {
    extents_.push_back(op.sliding.extent(axis, window[axis]).value());
    box_.push_back((outputs[axis] - 1) * steps_[axis] + extents_[axis]);
    is_staged_ |=
        before_[axis] > 0 || box_[axis] > sizes_[axis] || !format.is_native(pixel_strides_[axis]);
    pixel_strides_[axis] /= format.per_word();
  }
  if (is_staged_) {
    pixel_strides_ = dense_strides(box_);
    for (int64_t& stride : pixel_strides_) stride = checked_mul(stride, pixel_words());
  }
}

/// Neighbouring taps whose channels follow on from each other become one deeper tap.
void ConvInput::describe_taps(const Conv& op, Extents window, Product::Geometry& geometry) const {
  Extents strides = pixel_strides_;
  for (size_t axis = 0; axis < window.size(); ++axis) {
    strides[axis] = window[axis] > 1 ? strides[axis] * op.sliding.dilations[axis] : 0;
  }
  geometry.depth = group_words();
  if (groups_ == 1 && strides.back() == geometry.depth)
    geometry.depth *= std::exchange(window[window.size() - 1], 1);
  geometry.taps.clear();
  for_each_index(window,
                 [&](const Extents& tap) { geometry.taps.push_back(offset_of(tap, strides)); });
}

int64_t ConvInput::staged_words(int64_t pixels) const {
  if (!is_staged_) return 0;
  const int64_t lines = std::min(outputs_[0], ceil_div(pixels - 1, pixels_per_line()) + 1);
  return checked_mul((lines - 1) * steps_[0] + extents_[0], pixel_strides_[0]);
}

void ConvInput::prepare(const Frame& frame, int64_t image, Range pixels, float* staged,
                        const float** rows) const {
  const auto* origin = reinterpret_cast<const float*>(element(frame, image * input_.strides()[0]));
  Extents index = index_of(pixels.begin, outputs_);
  int64_t first_line = 0;
  if (is_staged_) {
    first_line = index[0];
    stage(frame, image, {first_line, (pixels.end - 1) / pixels_per_line() + 1}, staged);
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

/// Copies what these output lines read, with its padding, to dense channels-last memory.
void ConvInput::stage(const Frame& frame, int64_t image, Range lines, float* to) const {
  Extents box = box_;
  Extents start = before_;
  for (int64_t& coordinate : start) coordinate = -coordinate;
  box[0] = (lines.size() - 1) * steps_[0] + extents_[0];
  start[0] += lines.begin * steps_[0];

  const size_t last = box.size() - 1;
  const int64_t width = box[last];
  const int64_t left = std::clamp<int64_t>(-start[last], 0, width);
  const int64_t right = std::clamp<int64_t>(sizes_[last] - start[last], left, width);
  const int64_t words = pixel_words();
  const Extents strides = spatial(input_.strides());
  for_each_index(leading(box, -1), [&](const Extents& outer) {
    int64_t offset = image * input_.strides()[0];
    bool inside = left < right;
    for (size_t axis = 0; axis < last && inside; ++axis) {
      const int64_t at = start[axis] + outer[axis];
      inside = at >= 0 && at < sizes_[axis];
      if (inside) offset += at * strides[axis];
    }
    format_.pad(frame, to, (inside ? left : width) * words);
    if (inside) {
      stage_pixels(frame, offset + (start[last] + left) * strides[last], right - left,
                   to + left * words);
      format_.pad(frame, to + right * words, (width - right) * words);
    }
    to += width * words;
  });
}

/// Each group's channels start a new word.
void ConvInput::stage_pixels(const Frame& frame, int64_t offset, int64_t count, float* to) const {
  const int64_t runs = group_channels_ % format_.per_word() == 0 ? 1 : groups_;
  const int64_t channels = input_.shape()[1] / runs;
  const int64_t step = input_.strides()[1];
  for (int64_t run = 0; run < runs; ++run) {
    format_.convert({element(frame, offset + run * channels * step), input_.strides().back(), step},
                    to + run * group_words(), pixel_words(), count, channels);
  }
}

}  // namespace pippin::cpu
