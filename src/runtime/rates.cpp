// A yardstick is a chain of equal layers. The difference between a long chain and a single layer
// leaves out the call and the transfers, and the yardstick grows until that difference is long
// enough to time.

#include "runtime/rates.h"

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cmath>
#include <mutex>

#include "base/fork.h"
#include "base/log.h"
#include "ops/ops.h"
#include "runtime/disk_cache.h"
#include "runtime/executable.h"
#include "runtime/session.h"

namespace pippin {
namespace {

constexpr int kExtraLayers = 8;
constexpr int kTimedRuns = 4;
constexpr double kLongEnough = 4e-3;  // In seconds.
constexpr double kTooLong = 50e-3;
constexpr int64_t kMostElements = int64_t{1} << 24;

Tensor filled_with(DType dtype, const Extents& shape, double number) {
  Tensor tensor(dtype, shape);
  copy_elements(filled(dtype, shape, number).view, tensor);
  return tensor;
}

/// Weights that take a mean, so that a chain's values stay at 1.
Value weights_for(Value x, const Extents& shape) {
  const double share = static_cast<double>(shape[0]) / static_cast<double>(element_count(shape));
  const DType dtype = x->origins[0]->narrow.value_or(DType::f32);
  return widen(x.graph().constant(filled_with(dtype, shape, share)));
}

Value doubled(Value x) { return x + x; }
Value dense_layer(Value x) {
  const int64_t width = x.dim(-1).value();
  return matmul(x, weights_for(x, {width, width}));
}
/// Rows of another length each time keep the layers from fusing.
Value norm_layer(Value x) {
  return rms_norm(reshape(x, {-1, x.dim(1) == 1024 ? 512 : 1024}), {1}, 1e-6);
}
Value scalar_layer(Value x) { return relu(x * 0.5 + 0.5); }
Value conv_layer(Value x) {
  return conv(x, weights_for(x, {64, 64, 3, 3}), {{{1, 1}, {1, 1}, {1, 1}, {1, 1}}});
}
Value attention_layer(Value x) { return attention(x, x, x, {}, 0.125); }

struct Yardstick {
  std::string_view name;
  Value (*layer)(Value);
  Extents shape;  // To start with.
  /// How many units a layer takes for each element. With none, it takes one in all.
  double units;
  bool is_chain;
  double unmeasured_rate;  // About the reference device's.
};

const Yardstick& yardstick_for(Unit unit) {
  const auto& yardsticks = once([] {
    return std::array<Yardstick, kUnitCount>{{
        {"call", doubled, {1, 16}, 0, false, 1e-5},
        {"launch", dense_layer, {1, 16}, 0, true, 1e-6},
        {"transfer", doubled, {64, 1024}, 8, false, 1e-9},
        {"memory", norm_layer, {64, 1024}, 8, true, 1e-9},
        {"arithmetic", scalar_layer, {64, 1024}, 3, true, 1e-8},
        {"matmul", dense_layer, {4, 1024}, 2 * 1024, true, 5e-9},
        {"conv", conv_layer, {1, 64, 16, 16}, 2 * 9 * 64, true, 5e-9},
        {"attention", attention_layer, {1, 1, 256, 64}, 4 * 256, true, 5e-9},
    }};
  });
  return yardsticks[static_cast<size_t>(unit)];
}

/// Each layer is a source op of its own, since only what passes between those is stored narrow. On
/// a GPU, a narrow chain has narrow ends too, so that all its layers reach the tensor cores.
Graph chain(const Device& device, const Yardstick& yardstick, const Extents& shape, int layers,
            bool is_narrow) {
  Graph graph;
  const auto start_op = [&] {
    SourceOp origin{"yardstick", text("{} {}", yardstick.name, graph.size())};
    if (is_narrow) origin.narrow = DType::f16;
    graph.set_origins({std::make_shared<SourceOp>(std::move(origin))});
  };
  const bool is_gpu = device.traits().kind == DeviceTraits::Kind::gpu;
  const DType ends = is_narrow && is_gpu && yardstick.is_chain ? DType::f16 : DType::f32;
  start_op();
  Value x = widen(graph.input("x", {ends, shape_of(shape)}));
  for (int layer = 0; layer < layers; ++layer) {
    start_op();
    x = yardstick.layer(x);
  }
  start_op();
  graph.output("y", cast(reshape(x, shape_of(shape)), ends));
  return graph;
}

/// The best of a few runs, after one that binds.
double seconds_for(const Device& device, Graph graph) {
  using Clock = std::chrono::steady_clock;
  const Extents shape = evaluate(graph.inputs()[0].shape(), {});
  const DType dtype = graph.inputs()[0].dtype();
  const Tensor input = filled_with(dtype, shape, 1);
  const Tensor output(dtype, shape);
  const Executable executable("", {std::move(graph)}, device, {});
  Session session(executable);
  double best = HUGE_VAL;
  for (int run = 0; run <= kTimedRuns; ++run) {
    const Clock::time_point start = Clock::now();
    session.run({&input.view(), 1}, {&output.view(), 1});
    if (run > 0) best = std::min(best, std::chrono::duration<double>(Clock::now() - start).count());
  }
  return best;
}

double measure(const Device& device, const Yardstick& yardstick, bool is_narrow) {
  const std::vector<std::string> refused =
      refusals(device, chain(device, yardstick, yardstick.shape, 2, is_narrow));
  if (!std::ranges::all_of(refused, &std::string::empty)) return yardstick.unmeasured_rate;

  for (Extents shape = yardstick.shape;; shape[0] *= 4) {
    const auto time = [&](int layers) {
      return seconds_for(device, chain(device, yardstick, shape, layers, is_narrow));
    };
    const double whole = time(yardstick.is_chain ? 1 + kExtraLayers : 1);
    // Noise can make a difference as small as it likes.
    const double part = yardstick.is_chain ? std::max(whole - time(1), whole / 100) : whole;
    const double each = yardstick.is_chain ? part / kExtraLayers : part;
    if (yardstick.units == 0) return each;
    const int64_t count = element_count(shape);
    if (part >= kLongEnough || whole >= kTooLong || count >= kMostElements) {
      return each / (yardstick.units * static_cast<double>(count));
    }
  }
}

double stored_or_measured(const Device& device, const std::string& key, const Yardstick& yardstick,
                          bool is_narrow) {
  const DiskCache cache;
  if (const std::optional<std::string> stored = cache.find({key})) {
    double rate = 0;
    std::from_chars(stored->data(), stored->data() + stored->size(), rate);
    if (rate > 0) return rate;
  }
  const double rate = within(text("measuring {}", device.name()),
                             [&] { return measure(device, yardstick, is_narrow); });
  log_line("measure", text("{}: {:.3g} s", key, rate));
  cache.store({key}, text("{}", rate));
  return rate;
}

}  // namespace

double measured_rate(const Device& device, Unit unit, bool is_narrow) {
  const DeviceTraits traits = device.traits();
  const bool is_host = traits.kind == DeviceTraits::Kind::cpu && traits.memory_bytes == 0;
  if (unit == Unit::transfer && is_host) return 0;
  const Yardstick& yardstick = yardstick_for(unit);
  if (traits.description.empty()) return yardstick.unmeasured_rate;

  // The disk may have no room for a cache. No lock is held while a yardstick runs.
  static constinit ForkSafeMutex mutex;
  auto& known = once([] { return std::map<std::string, double>(); });
  const std::string key =
      text("{} in {} on {} ({}), version {}", yardstick.name, is_narrow ? "f16" : "f32",
           device.name(), traits.description, version());
  if (const std::lock_guard lock(mutex); known.contains(key)) return known[key];
  const double rate = stored_or_measured(device, key, yardstick, is_narrow);
  const std::lock_guard lock(mutex);
  return known.try_emplace(key, rate).first->second;
}

}  // namespace pippin
