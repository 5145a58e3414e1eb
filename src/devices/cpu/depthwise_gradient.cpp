// A task sums some channels of one image, for every tap, and a second step joins the images in f64.

#include "devices/cpu/depthwise_gradient.h"

#include "devices/cpu/windows.h"
#include "ops/weight_gradient.h"

namespace pippin::cpu {
namespace {

constexpr int64_t kWidestBlock = 256;

/// The inner loop has a fixed length, which the compiler vectorises.
void add_products(float* __restrict sums, const float* a, const float* b, int64_t count) {
  constexpr int64_t kRun = 8;
  int64_t done = 0;
  for (; done + kRun <= count; done += kRun) {
    for (int64_t c = 0; c < kRun; ++c) sums[done + c] += a[done + c] * b[done + c];
  }
  for (; done < count; ++done) sums[done] += a[done] * b[done];
}

}  // namespace

bool is_depthwise_gradient(Value node) {
  const auto* op = node.as<WeightGradient>();
  return op && node.dtype() == DType::f32 && op->forward.groups > 1 &&
         op->weights[0] == op->forward.groups && op->weights[1] == 1;
}

void bind_depthwise_gradient(const Binding& binding) {
  Binder& binder = binding.binder;
  const Value node = binding.fusion.alone;
  const Place x = binder.read_along(node.operand(0), 1);
  const Place dy = binder.read_along(node.operand(1), 1);
  const Place out = binder.write_dense(node);

  const Extents window = spatial(out.shape());
  const std::vector<WindowAxis> axes =
      window_axes(node.as<WeightGradient>()->forward.sliding, window, x.shape(), binder.bindings());
  const int64_t images = x.shape()[0];
  const int64_t channels = x.shape()[1];
  const int64_t taps = element_count(window);
  const int64_t blocks = ceil_div(channels, kWidestBlock);
  const Place sums = binder.allocate(DType::f32, {images, taps, channels}, all_axes(3));
  const auto run = [=](const Frame& frame, Tasks& own, std::byte*) {
    const Extents x_strides = spatial(x.strides());
    const Extents dy_strides = spatial(dy.strides());
    const Extents tap_strides = dense_strides(window);
    while (const auto task = own.next()) {
      const Range block = even_part(channels, blocks, *task % blocks);
      const auto start = [&](const Place& place) {
        return frame.floats(place) + *task / blocks * place.strides()[0] + block.begin;
      };
      const float* image = start(x);
      const float* gradients = start(dy);
      float* to = start(sums);
      for (int64_t tap = 0; tap < taps; ++tap) std::fill_n(to + tap * channels, block.size(), 0.0F);
      for_each_index(spatial(dy.shape()), [&](const Extents& pixel) {
        const float* gradient = gradients + offset_of(pixel, dy_strides);
        for_each_line(axes, pixel, [&](const Extents& position, const Extents& tap) {
          add_products(to + offset_of(tap, tap_strides) * channels,
                       image + offset_of(position, x_strides), gradient, block.size());
        });
      });
    }
  };
  const auto flops = convert<int64_t>(2.0 * static_cast<double>(element_count(dy.shape())) *
                                      static_cast<double>(taps));
  Step step = binding.machine.step("depthwise_gradient", images * blocks, flops / 8, 0, run);
  step.flops = flops;
  binder.add(std::move(step));

  binder.add(binding.machine.step(
      "depthwise_gradient", taps, element_count(sums.shape()), 0,
      [=](const Frame& frame, Tasks& own, std::byte*) {
        while (const auto tap = own.next()) {
          for (int64_t c = 0; c < channels; ++c) {
            double total = 0;
            for (int64_t image = 0; image < images; ++image)
              total += frame.floats(sums)[(image * taps + *tap) * channels + c];
            frame.floats(out)[c * taps + *tap] = static_cast<float>(total);
          }
        }
      }));
}

}  // namespace pippin::cpu
