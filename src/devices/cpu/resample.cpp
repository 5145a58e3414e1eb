// Interpolation along one axis. Each sample's pixels and weights are worked out at bind, and
// whatever lies within a pixel in memory is a row of vectors.

#include "ops/resample.h"

#include "devices/cpu/kernels.h"
#include "devices/cpu/resample_args.h"

namespace pippin::cpu {
namespace {

constexpr int64_t kResampledInATask = 8192;

double weight_at(const Resample& op, double distance) {
  if (!op.is_cubic) return std::max(1 - distance, 0.0);
  const double slope = op.cubic_slope;
  if (distance < 1) return (distance * (slope + 2) - (slope + 3)) * distance * distance + 1;
  return distance < 2 ? (((distance - 5) * distance + 8) * distance - 4) * slope : 0;
}

/// Both are [samples, taps].
struct Taps {
  Taps(const Resample& op, const Bindings& bindings, int64_t size, int64_t stride)
      : offsets(DType::i64, {op.count.evaluate(bindings), 2 * op.reach().evaluate(bindings)}),
        weights(DType::f32, offsets.shape()) {
    const int64_t taps = offsets.shape()[1];
    const int64_t start = op.start.evaluate(bindings);
    const int64_t step = op.step.evaluate(bindings);
    const int64_t divisor = op.divisor.evaluate(bindings);
    const auto unit = static_cast<double>(op.unit().evaluate(bindings));
    for (int64_t i = 0; i < offsets.shape()[0]; ++i) {
      const int64_t scaled = checked_add(start, checked_mul(i, step));
      const int64_t below = compute(Fn::floor_div, scaled, divisor);
      const int64_t rest = compute(Fn::mod, scaled, divisor);
      const std::span own(weights.data<float>() + i * taps, taps);
      double total = 0;
      for (int64_t t = 0; t < taps; ++t) {
        const int64_t away = t + 1 - taps / 2;
        const int64_t pixel = checked_add(below, away);
        const int64_t inside = std::clamp<int64_t>(pixel, 0, size - 1);
        const double distance =
            std::abs(static_cast<double>(checked_mul(away, divisor)) - static_cast<double>(rest)) /
            unit;
        offsets.data<int64_t>()[i * taps + t] = inside * stride;
        own[t] =
            op.stays_inside && pixel != inside ? 0 : static_cast<float>(weight_at(op, distance));
        total += own[t];
      }
      for (float& weight : own) weight = static_cast<float>(weight / total);
    }
  }

  Tensor offsets;
  Tensor weights;
};

/// The axes are in their order in memory.
Step resample_step(const Binding& binding, const Place& in, const Place& out, int axis) {
  const Resample& op = *binding.fusion.alone.as<Resample>();
  const Taps taps(op, binding.binder.bindings(), in.shape()[axis], in.strides()[axis]);
  const int64_t tap_count = taps.offsets.shape()[1];
  const int64_t samples = out.shape()[axis];

  Extents lines = out.shape();
  lines[axis] = 1;
  int64_t columns = 1;
  for (int a = static_cast<int>(lines.size()) - 1; a > axis; --a) {
    if (lines[a] > 1 && (in.strides()[a] != columns || out.strides()[a] != columns)) break;
    columns *= std::exchange(lines[a], 1);
  }
  const int64_t rows = element_count(lines) * samples;
  const int64_t tasks = std::min(rows, ceil_div(rows * columns, kResampledInATask));
  const int64_t flops = checked_mul(2 * rows * columns, tap_count);
  Step step = binding.machine.step(
      "resample", tasks, flops / (columns < kMaxLanes ? 2 : 16), 0,
      [=, leaf = binding.machine.kernels.resample](const Frame& frame, Tasks& own, std::byte*) {
        while (const auto task = own.next()) {
          for (Range left = even_part(rows, tasks, *task); left.size() > 0;) {
            Extents index = index_of(left.begin / samples, lines);
            const float* from = frame.floats(in) + offset_of(index, in.strides());
            const int64_t first = index[axis] = left.begin % samples;
            const int64_t count = std::min(left.size(), samples - first);
            leaf({from, frame.floats(out) + offset_of(index, out.strides()), out.strides()[axis],
                  count, columns, tap_count, taps.offsets.data<int64_t>() + first * tap_count,
                  taps.weights.data<float>() + first * tap_count});
            left.begin += count;
          }
        }
      });
  step.flops = flops;
  return step;
}

}  // namespace

void bind_resample(const Binding& binding) {
  Binder& binder = binding.binder;
  const Value node = binding.fusion.alone;
  const Place in = binder.read(node.operand(0));
  const Axes order = memory_order(in.shape(), in.strides());
  const Place wanted = binder.write(node, order);
  if (wanted.byte_count() == 0) return;

  // A result that must lie in another order is transposed afterwards, which is far faster.
  const bool is_crossed = wanted.shape()[order.back()] > 1 && wanted.strides()[order.back()] != 1;
  const Place out = is_crossed ? binder.allocate(DType::f32, wanted.shape(), order) : wanted;
  binder.add(resample_step(binding, in.transposed(order), out.transposed(order),
                           inverse(order)[node.as<Resample>()->axis]));
  binder.copy(out, wanted);
}

}  // namespace pippin::cpu
