#include "devices/cpu/to_peaks.h"

#include "devices/cpu/windows.h"
#include "ops/to_peaks.h"

namespace pippin::cpu {

// Windows overlap, so a task is some channels of a whole image. The search runs over a fixed
// number of those, which the compiler vectorises.
void bind_to_peaks(const Binding& binding) {
  constexpr int64_t kChannels = 64;
  Binder& binder = binding.binder;
  const Value node = binding.fusion.alone;
  const Pool& op = node.as<ToPeaks>()->pool;
  const Place x = binder.read_along(node.operand(0), 1);
  const Place dy = binder.read(node.operand(1));
  const Place dx = binder.write(node, channels_last(node.rank()));
  if (dx.byte_count() == 0) return;

  const std::vector<WindowAxis> axes =
      window_axes(op.sliding, op.window, x.shape(), binder.bindings());
  const Extents tasks{x.shape()[0], ceil_div(x.shape()[1], kChannels)};
  ScratchPlan plan;
  const auto places = plan.add<int64_t>(most_lines(axes));  // In dx, for each tap of a window.
  const auto run = [=](const Frame& frame, Tasks& own, std::byte* scratch) {
    const Extents x_strides = spatial(x.strides());
    const Extents dy_strides = spatial(dy.strides());
    const Extents dx_strides = spatial(dx.strides());
    const int64_t dy_step = dy.strides()[1];
    const int64_t dx_step = dx.strides()[1];
    while (const auto task = own.next()) {
      const Extents at = index_of(*task, tasks);
      const int64_t width = std::min(kChannels, x.shape()[1] - at[1] * kChannels);
      const auto start = [&](const Place& place) {
        return frame.floats(place) + at[0] * place.strides()[0] +
               at[1] * kChannels * place.strides()[1];
      };
      const float* image = start(x);
      float* to = start(dx);
      for_each_index(spatial(dx.shape()), [&](const Extents& pixel) {
        float* channels = to + offset_of(pixel, dx_strides);
        if (dx_step == 1) return void(std::fill_n(channels, width, 0.0F));
        for (int64_t c = 0; c < width; ++c) channels[c * dx_step] = 0;
      });
      for_each_index(spatial(dy.shape()), [&](const Extents& pixel) {
        std::array<float, kChannels> peaks;
        std::array<float, kChannels> values{};
        std::array<int32_t, kChannels> winners{};
        peaks.fill(-HUGE_VALF);
        int32_t taps = 0;
        for_each_line(axes, pixel, [&](const Extents& position, const Extents&) {
          std::copy_n(image + offset_of(position, x_strides), width, values.begin());
          const int32_t tap = taps++;
          for (int64_t c = 0; c < kChannels; ++c) {
            winners[c] += (tap - winners[c]) & -static_cast<int32_t>(values[c] > peaks[c]);
            peaks[c] = values[c] > peaks[c] ? values[c] : peaks[c];
          }
          places.in(scratch)[tap] = offset_of(position, dx_strides);
        });
        const float* gradients = start(dy) + offset_of(pixel, dy_strides);
        for (int64_t c = 0; c < width && taps > 0; ++c)
          to[places.in(scratch)[winners[c]] + c * dx_step] += gradients[c * dy_step];
      });
    }
  };
  binder.add(binding.machine.step("to_peaks", element_count(tasks), 2 * element_count(x.shape()),
                                  plan.bytes(), run));
}

}  // namespace pippin::cpu
