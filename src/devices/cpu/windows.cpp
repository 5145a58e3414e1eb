#include "devices/cpu/windows.h"

#include <algorithm>

namespace pippin::cpu {
namespace {

constexpr int64_t kRunFloats = 4096;
/// The height of the leaf's tallest tile.
constexpr int64_t kTilePixels = 8;

}  // namespace

std::vector<WindowAxis> window_axes(const Sliding& sliding, const Extents& window,
                                    const Extents& input, const Bindings& bindings) {
  std::vector<WindowAxis> axes;
  for (size_t a = 0; a < window.size(); ++a) {
    axes.push_back({input[a + 2], window[a], sliding.strides[a], sliding.dilations[a],
                    sliding.before[a].evaluate(bindings), sliding.after[a].evaluate(bindings)});
  }
  return axes;
}

Windows::Windows(const Sliding& sliding, const Extents& window, const Extents& input,
                 const Extents& result, const Bindings& bindings)
    : axes_(window_axes(sliding, window, input, bindings)),
      lines_{result[0]},
      width_(result.back()) {
  for (size_t axis = 2; axis + 1 < result.size(); ++axis) lines_.push_back(result[axis]);
  // A line of a few tiles is left whole, for the leaf to cut as suits it.
  const int64_t fitting =
      round_up(ceil_div(kRunFloats, std::max<int64_t>(result[1], 1)), kTilePixels);
  run_pixels_ = width_ < 4 * kTilePixels ? std::max<int64_t>(width_, 1) : std::min(width_, fitting);
  runs_in_line_ = ceil_div(width_, run_pixels_);
}

Windows::Run Windows::run(int64_t index) const {
  const int64_t line = index / runs_in_line_;
  const int64_t first = index % runs_in_line_ * run_pixels_;
  const int64_t end = std::min(first + run_pixels_, width_);
  return {index_of(line, lines_), {first, end}, {line * width_ + first, line * width_ + end}};
}

std::vector<float> pool_divisors(Pool::Kind kind, std::span<const WindowAxis> axes,
                                 const Extents& outputs) {
  std::vector<float> divisors;
  if (kind == Pool::Kind::max) return divisors;
  for_each_index(outputs, [&](const Extents& output) {
    float& count = divisors.emplace_back(1);
    for (size_t a = 0; a < axes.size(); ++a) {
      count *= static_cast<float>(
          Windows::taps(axes[a], output[a], kind == Pool::Kind::padded_average).size());
    }
  });
  return divisors;
}

int64_t most_lines(std::span<const WindowAxis> axes) {
  int64_t lines = 1;
  for (const WindowAxis& axis : axes) lines *= std::min(axis.window, axis.size);
  return lines;
}

Range Windows::taps(const WindowAxis& axis, int64_t output, bool with_padding) {
  const int64_t start = output * axis.step - axis.before;
  const auto short_of = [&](int64_t limit) {
    const int64_t distance = std::max<int64_t>(limit - start, 0);
    return std::min(axis.window, axis.dilation == 1 ? distance : ceil_div(distance, axis.dilation));
  };
  return with_padding ? Range{short_of(-axis.before), short_of(axis.size + axis.after)}
                      : Range{short_of(0), short_of(axis.size)};
}

}  // namespace pippin::cpu
