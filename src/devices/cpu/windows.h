#pragma once

#include <span>
#include <vector>

#include "devices/cpu/window_args.h"
#include "ops/sliding.h"

namespace pippin::cpu {

/// `input` is [batch, channels, spatial axes...].
std::vector<WindowAxis> window_axes(const Sliding& sliding, const Extents& window,
                                    const Extents& input, const Bindings& bindings);

/// The geometry that pooling and depthwise conv share. A *line* is the pixels along the last
/// spatial axis, and is named by its index along the batch and the other spatial axes.
class Windows {
 public:
  /// Some consecutive pixels of one line of the result.
  struct Run {
    Extents line;
    Range pixels;
    Range rows;  ///< The same pixels, counted through the whole result.
  };

  /// The shapes are [batch, channels, spatial axes...].
  Windows(const Sliding& sliding, const Extents& window, const Extents& input,
          const Extents& result, const Bindings& bindings);

  const WindowAxis& axis(size_t index) const { return axes_[index]; }
  const WindowAxis& last_axis() const { return axes_.back(); }

  /// The result, cut into runs whose channels fit in L1.
  int64_t run_count() const { return element_count(lines_) * runs_in_line_; }
  int64_t longest_run() const { return run_pixels_; }
  Run run(int64_t index) const;

  /// All but the last.
  std::span<const WindowAxis> outer_axes() const { return {axes_.data(), axes_.size() - 1}; }

  /// The taps of one output's window that fall on the input, or on it and its padding.
  static Range taps(const WindowAxis& axis, int64_t output, bool with_padding = false);

 private:
  std::vector<WindowAxis> axes_;
  Extents lines_;
  int64_t width_;
  int64_t run_pixels_;
  int64_t runs_in_line_;
};

/// The length of input, with its padding, that lies under so many outputs.
inline int64_t extent_of(const WindowAxis& axis, int64_t outputs) {
  return (outputs - 1) * axis.step + (axis.window - 1) * axis.dilation + 1;
}

/// How many taps count towards each output of an average, in row-major order. Empty for a maximum.
std::vector<float> pool_divisors(Pool::Kind kind, std::span<const WindowAxis> axes,
                                 const Extents& outputs);

/// How many places of the input a window over these axes can cover.
int64_t most_lines(std::span<const WindowAxis> axes);

/// Calls `visit(position, tap)` for each of those under the window of the output `index`.
void for_each_line(std::span<const WindowAxis> axes, const Extents& index, const auto& visit) {
  Extents first;
  Extents counts;
  for (size_t a = 0; a < axes.size(); ++a) {
    const Range inside = Windows::taps(axes[a], index[a]);
    first.push_back(inside.begin);
    counts.push_back(inside.size());
  }
  Extents position = first;
  Extents tap = first;
  for_each_index(counts, [&](const Extents& step) {
    for (size_t a = 0; a < axes.size(); ++a) {
      tap[a] = first[a] + step[a];
      position[a] = index[a] * axes[a].step + tap[a] * axes[a].dilation - axes[a].before;
    }
    visit(position, tap);
  });
}

}  // namespace pippin::cpu
