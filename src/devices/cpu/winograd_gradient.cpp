// A task is a block of input channels, a strip of output channels and a part of the tiles. It
// transforms a few tiles at a time, and adds their products to its sums at the 36 points.

#include "devices/cpu/winograd_gradient.h"

#include "devices/cpu/loops.h"
#include "devices/cpu/winograd_tiles.h"
#include "ops/weight_gradient.h"

namespace pippin::cpu {
namespace {

using namespace winograd;

constexpr int64_t kTaps = 9;
/// With fewer channels, the transforms take longer than the products that they save.
constexpr int64_t kFewestChannels = 32;
/// A task's sums and transformed tiles take about 1 MB.
constexpr int64_t kBlockChannels = 64;
constexpr int64_t kBatchTiles = 32;
/// The tiles are divided until there are this many tasks, whatever the number of threads.
constexpr int64_t kWantedTasks = 16;
constexpr int64_t kFewestTiles = 128;

Four load(const float* from) { return load_unaligned<Four>(from); }

/// A d along one axis.
[[gnu::always_inline]] inline std::array<Four, kPatch> lifted(Four a, Four b, Four c, Four d) {
  const Four even_1 = a + c;
  const Four odd_1 = b + d;
  const Four even_2 = a + c * 4;
  const Four odd_2 = b * 2 + d * 8;
  return {a, even_1 + odd_1, even_1 - odd_1, even_2 + odd_2, even_2 - odd_2, d};
}

/// Gᵀ m along one axis, where `m(i)` reads.
[[gnu::always_inline]] inline std::array<Four, 3> to_taps(const auto& m) {
  constexpr float kSixth = 1.0F / 6;
  const Four even_1 = m(1) + m(2);
  const Four even_2 = m(3) + m(4);
  return {m(0) * 0.25F + (even_2 * 0.25F - even_1) * kSixth,
          ((m(3) - m(4)) * 0.5F + (m(2) - m(1))) * kSixth, (even_2 - even_1) * kSixth + m(5)};
}

void lift(const std::array<const float*, kTile * kTile>& pixels, int64_t channels, float* points,
          int64_t spacing) {
  for (int64_t c = 0; c < channels; c += 4) {
    const auto line = [&](int y) {
      const float* const* at = &pixels[y * kTile];
      return lifted(load(at[0] + c), load(at[1] + c), load(at[2] + c), load(at[3] + c));
    };
    const std::array lines = {line(0), line(1), line(2), line(3)};
    for (int64_t x = 0; x < kPatch; ++x) {
      const auto values = lifted(lines[0][x], lines[1][x], lines[2][x], lines[3][x]);
#pragma GCC unroll 6
      for (int64_t y = 0; y < kPatch; ++y)
        store_unaligned(points + (y * kPatch + x) * spacing + c, 0, values[y]);
    }
  }
}

struct GradientKernel {
  const KernelSet& kernels;
  Place x;  // The channels of both are consecutive.
  Place dy;
  Extents before;      // The padding.
  Address parts_at{};  // [parts, outputs, channels, 3, 3]

  int64_t channels = x.shape()[1];
  int64_t outputs = dy.shape()[1];
  Extents grid{dy.shape()[0], ceil_div(dy.shape()[2], kTile), ceil_div(dy.shape()[3], kTile)};
  int64_t tiles = element_count(grid);
  int64_t blocks = ceil_div(channels, kBlockChannels);
  int64_t strips = ceil_div(outputs, kStripColumns);
  int64_t parts =
      std::max<int64_t>(std::min(kWantedTasks / (blocks * strips), tiles / kFewestTiles), 1);
  Extents tasks{parts, blocks, strips};

  // From one point to the next. The extra vector keeps the points out of each other's cache sets.
  static constexpr int64_t kInputSpacing = kBatchTiles * kBlockChannels + kMaxLanes;
  static constexpr int64_t kLiftedSpacing = kBatchTiles * kStripColumns + kMaxLanes;
  static constexpr int64_t kSumSpacing = kBlockChannels * kStripColumns + kMaxLanes;

  ScratchPlan plan{};
  ScratchPlan::Array<float> spread_input = plan.add<float>(kPoints * kInputSpacing);
  ScratchPlan::Array<float> lifted_gradient = plan.add<float>(kPoints * kLiftedSpacing);
  ScratchPlan::Array<float> sums = plan.add<float>(kPoints * kSumSpacing);

  void operator()(const Frame& frame, Tasks& own, std::byte* scratch) const {
    while (const auto task = own.next()) {
      const Extents at = index_of(*task, tasks);
      const Range block{at[1] * kBlockChannels, std::min((at[1] + 1) * kBlockChannels, channels)};
      const Range strip{at[2] * kStripColumns, std::min((at[2] + 1) * kStripColumns, outputs)};
      const Range part = even_part(tiles, parts, at[0]);
      const int64_t batches = std::max<int64_t>(ceil_div(part.size(), kBatchTiles), 1);
      for (int64_t i = 0; i < batches; ++i) {
        const Range batch = even_part(part.size(), batches, i);
        for (int64_t slot = 0; slot < batch.size(); ++slot)
          transform(frame, scratch, part.begin + batch.begin + slot, slot, block, strip);
        multiply(scratch, batch.size(), block.size(), strip.size(), /*accumulate=*/i > 0);
      }
      float* to = frame.floats(parts_at) +
                  ((at[0] * outputs + strip.begin) * channels + block.begin) * kTaps;
      finish(scratch, block.size(), strip.size(), to);
    }
  }

  void transform(const Frame& frame, std::byte* scratch, int64_t tile, int64_t slot, Range block,
                 Range strip) const {
    static constexpr std::array<float, std::max(kBlockChannels, kStripColumns)> kZeros{};
    const Extents at = index_of(tile, grid);
    const auto image = [&](const Place& place, Range some) {
      return frame.floats(place) + at[0] * place.strides()[0] + some.begin;
    };
    const int64_t top = at[1] * kTile;
    const int64_t left = at[2] * kTile;
    const auto patch =
        pixels_at<kPatch>(x, image(x, block), top - before[0], left - before[1], kZeros.data());
    kernels.winograd_spread(patch.data(), block.size(),
                            spread_input.in(scratch) + slot * kBlockChannels, kInputSpacing);
    lift(pixels_at<kTile>(dy, image(dy, strip), top, left, kZeros.data()), strip.size(),
         lifted_gradient.in(scratch) + slot * kStripColumns, kLiftedSpacing);
  }

  /// A row is one channel of the input, and each tile is a tap of it, which spares a transpose.
  void multiply(std::byte* scratch, int64_t count, int64_t height, int64_t width,
                bool accumulate) const {
    std::array<const float*, kBlockChannels> rows;
    std::array<int64_t, kBatchTiles> taps;
    for (int64_t c = 0; c < kBlockChannels; ++c) rows[c] = spread_input.in(scratch) + c;
    for (int64_t tile = 0; tile < kBatchTiles; ++tile) taps[tile] = tile * kBlockChannels;
    const Dot dot = kernels.dot(DType::f32);
    for (int64_t point = 0; point < kPoints; ++point) {
      dot({.rows = rows.data(),
           .row_count = height,
           .shift = point * kInputSpacing,
           .taps = taps.data(),
           .tap_count = count,
           .depth = 1,
           .weights = lifted_gradient.in(scratch) + point * kLiftedSpacing,
           .weight_pitch = kStripColumns,
           .columns = width,
           .out = sums.in(scratch) + point * kSumSpacing,
           .out_pitch = kStripColumns,
           .accumulate = accumulate});
    }
  }

  /// The taps go by way of the input's scratch, as [channels, 3, 3, outputs].
  void finish(std::byte* scratch, int64_t height, int64_t width, float* to) const {
    static_assert(kBlockChannels * kTaps * kStripColumns <= kPoints * kInputSpacing);
    float* weights = spread_input.in(scratch);
    for (int64_t c = 0; c < height; ++c) {
      for (int64_t column = 0; column < width; column += 4) {
        const float* points = sums.in(scratch) + c * kStripColumns + column;
        std::array<std::array<Four, 3>, kPatch> lines;
        for (int64_t y = 0; y < kPatch; ++y)
          lines[y] = to_taps([&](int i) { return load(points + (y * kPatch + i) * kSumSpacing); });
        for (int64_t i = 0; i < 3; ++i) {
          const auto taps = to_taps([&](int y) { return lines[y][i]; });
          for (int64_t y = 0; y < 3; ++y)
            store_unaligned(weights + (c * kTaps + y * 3 + i) * kStripColumns + column, 0, taps[y]);
        }
      }
    }
    copy_block(kernels, DType::f32, {weights, 1, kStripColumns}, {to, channels * kTaps, 1}, width,
               height * kTaps);
  }
};

}  // namespace

bool is_winograd_gradient(Value node) {
  const auto* op = node.as<WeightGradient>();
  const auto shape = op ? static_extents(op->weights) : std::nullopt;
  const auto suits = [](int64_t count) {
    return count >= kFewestChannels && count % kMaxLanes == 0;
  };
  return shape && node.dtype() == DType::f32 && is_plain(op->forward) &&
         spatial(*shape) == Extents{3, 3} && suits((*shape)[0]) && suits((*shape)[1]);
}

void bind_winograd_gradient(const Binding& binding) {
  const Machine& machine = binding.machine;
  Binder& binder = binding.binder;
  const Value node = binding.fusion.alone;
  GradientKernel kernel{
      machine.kernels, binder.read_along(node.operand(0), 1), binder.read_along(node.operand(1), 1),
      evaluate(node.as<WeightGradient>()->forward.sliding.before, binder.bindings())};
  const Place out = binder.write_dense(node);
  const int64_t size = element_count(out.shape());
  const int64_t parts = kernel.parts;
  const Address parts_at =
      parts == 1 ? out : binder.allocate(DType::f32, {parts, size}, all_axes(2));
  kernel.parts_at = parts_at;
  // Counted as for a direct conv, which is how rates are compared.
  const auto flops = convert<int64_t>(18.0 * static_cast<double>(element_count(kernel.dy.shape())) *
                                      static_cast<double>(kernel.channels));
  Step step = machine.step("winograd_gradient", element_count(kernel.tasks), flops / 32,
                           kernel.plan.bytes(), kernel);
  step.flops = flops;
  binder.add(std::move(step));
  if (parts == 1) return;

  const int64_t width = size / kernel.outputs;
  binder.add(machine.step("winograd_gradient", kernel.outputs, parts * size / 4, 0,
                          [=](const Frame& frame, Tasks& own, std::byte*) {
                            while (const auto output = own.next()) {
                              const float* from = frame.floats(parts_at) + *output * width;
                              for (int64_t i = 0; i < width; i += 4) {
                                Four total = load(from + i);
                                for (int64_t part = 1; part < parts; ++part)
                                  total += load(from + part * size + i);
                                store_unaligned(frame.floats(out) + *output * width + i, 0, total);
                              }
                            }
                          }));
}

}  // namespace pippin::cpu
