#pragma once

#include "devices/cpu/product.h"
#include "ops/sliding.h"

namespace pippin::cpu {

/// A conv's input as the rows of a product: one for each output pixel, read at one tap for each
/// place in the window. Where the input needs padding or converting, or is not channels-last, a
/// thread first stages the part that its block reads, which then stays in its own cache.
class ConvInput {
 public:
  /// `window` and `outputs` are spatial sizes.
  ConvInput(const RowFormat& format, const Conv& op, const Place& input, const Extents& window,
            const Extents& outputs, const Bindings& bindings);

  /// From one group's channels to the next's.
  int64_t group_words() const { return format_.words(group_channels_); }
  void describe_taps(const Conv& op, Extents window, Product::Geometry& geometry) const;
  /// What staging needs, for a block of up to `pixels`.
  int64_t staged_words(int64_t pixels) const;

  /// Fills `rows` with the address of each pixel's window, staging the input if need be.
  void prepare(const Frame& frame, int64_t image, Range pixels, float* staged,
               const float** rows) const;

 private:
  /// A line is one step along the first spatial axis.
  int64_t pixels_per_line() const { return element_count(outputs_) / outputs_[0]; }
  int64_t pixel_words() const { return groups_ * group_words(); }
  std::byte* element(const Frame& frame, int64_t offset) const {
    return frame.at(input_) + offset * size_of(input_.dtype);
  }
  void stage(const Frame& frame, int64_t image, Range lines, float* to) const;
  void stage_pixels(const Frame& frame, int64_t offset, int64_t count, float* to) const;

  RowFormat format_;
  Place input_;
  int64_t groups_;
  int64_t group_channels_;
  // These have one entry for each spatial axis.
  Extents sizes_;
  Extents before_;
  Extents steps_;
  Extents outputs_;
  Extents pixel_strides_;  // Of what the rows point into, in words.
  Extents extents_;        // Of a window.
  Extents box_;            // Of everything that is read, padding included.
  bool is_staged_ = false;
};

}  // namespace pippin::cpu
