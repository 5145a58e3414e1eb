#pragma once

#include <vector>

#include "devices/cpu/window_args.h"
#include "ops/sliding.h"

namespace pippin::cpu {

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

  /// How many lines of the input a window can cover.
  int64_t most_lines() const;

  /// Calls `visit(position, tap)` for each line of the input under a line of the result. Both have
  /// an entry for each spatial axis but the last.
  void for_each_line(const Extents& line, const auto& visit) const {
    Extents first;
    Extents counts;
    for (size_t a = 0; a + 1 < axes_.size(); ++a) {
      const Range inside = taps(axes_[a], line[a + 1]);
      first.push_back(inside.begin);
      counts.push_back(inside.size());
    }
    Extents position = first;
    Extents tap = first;
    for_each_index(counts, [&](const Extents& index) {
      for (size_t a = 0; a < index.size(); ++a) {
        tap[a] = first[a] + index[a];
        position[a] = line[a + 1] * axes_[a].step + tap[a] * axes_[a].dilation - axes_[a].before;
      }
      visit(position, tap);
    });
  }

  /// The taps of one output's window that fall on the input, or on it and its padding.
  static Range taps(const WindowAxis& axis, int64_t output, bool with_padding = false);

 private:
  std::vector<WindowAxis> axes_;
  Extents lines_;
  int64_t width_;
  int64_t run_pixels_;
  int64_t runs_in_line_;
};

}  // namespace pippin::cpu
