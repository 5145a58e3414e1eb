#pragma once

// How the kernels of conv and pooling walk a window. Their rows count through the batch and the
// result's spatial axes.

#include <algorithm>

#include "devices/gpu/space.h"
#include "ops/sliding.h"

namespace pippin::gpu {

/// Finds where the window of `row` starts.
inline constexpr std::string_view kWindowStart = R"(
  Index corner[LENGTH(p.window)];
  {
    Index rest = row;
    EACH(axis, LENGTH(p.window)) {
      const Index next = QUOTIENT(rest, p.outputs[axis]);
      corner[axis] = (rest - next * p.outputs[axis]) * p.slides[axis] - p.before[axis];
      rest = next;
    }
  })";

/// Moves `a_at` and `b_at` to element `tap` of the window, in the input and in the weights.
inline constexpr std::string_view kWindowTap = R"(
  Index rest = tap;
  EACH(axis, LENGTH(p.window)) {
    const Index next = QUOTIENT(rest, p.window[axis]), along = rest - next * p.window[axis];
    const Index position = corner[axis] + along * p.dilations[axis];
    is_inside = is_inside && position >= 0 && position < p.inputs[axis];
    a_at += position * p.a_strides[axis];
    b_at += along * p.b_strides[axis];
    rest = next;
  })";

inline std::string window_fields(size_t axes) {
  return fill(
      "window[$n], outputs[$n], inputs[$n], slides[$n], dilations[$n], before[$n], a_strides[$n], "
      "b_strides[$n]",
      {{"n", std::to_string(axes)}});
}

/// The innermost axis first.
inline Extents reversed(Extents values) {
  std::reverse(values.begin(), values.end());
  return values;
}

/// `window` has the layout of the weights' spatial axes.
inline Words window_words(const Sliding& sliding, const Bindings& bindings, const Place& input,
                          const Layout& window, const Extents& result) {
  Words words;
  for (const Extents& list :
       {window.shape, spatial(result), spatial(input.shape()), sliding.strides, sliding.dilations,
        evaluate(sliding.before, bindings), spatial(input.strides()), window.strides}) {
    words << reversed(list);
  }
  return words;
}

/// The input over [batch, the result's spatial axes..., channels], where only the window moves
/// along the spatial axes.
inline Place images_of(const Place& input) {
  Place images = input;
  std::fill(images.layout.strides.begin() + 2, images.layout.strides.end(), 0);
  return images.transposed(channels_last(static_cast<int>(input.shape().size())));
}

}  // namespace pippin::gpu
