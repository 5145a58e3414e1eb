// The layers that only training needs.

#include "api/dropout.h"
#include "api/promotion.h"
#include "import/layers.h"
#include "ops/channel_norm.h"
#include "ops/elementwise.h"
#include "ops/moments.h"
#include "ops/random.h"
#include "ops/views.h"
#include "pippin/grad.h"

namespace pippin::nn {
namespace {

/// One number is the key itself. Philox needs its keys only to differ, not to be far apart.
Value key_of(const std::vector<Array>& seed) {
  constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
  Trace& trace = Trace::current();
  if (seed.empty()) return random_key(trace.graph(), std::nullopt);
  Value key;
  for (const Array& part : seed) {
    check(part.rank() == 0 && is_integer(part.dtype()), "expected the seed to be whole numbers");
    const Value bits = cast(trace.value_of(part), DType::u64);
    key = key ? (key + 1) * random_key(trace.graph(), kGoldenRatio) + bits : bits;
  }
  return key;
}

}  // namespace

bool drops(const Dropout& dropout) {
  const Array& p = dropout.p;
  check(p.is_number() && (p >= 0) & (p <= 1), "expected the dropout to be a number from 0 to 1");
  return static_cast<bool>(p);
}

Value dropped(Value x, const Dropout& dropout, const Axes& shared_axes) {
  if (!drops(dropout)) return x;
  Shape shape = x.shape();
  for (const int axis : shared_axes) shape[axis] = 1;
  const Value draws = random_uniform(key_of(dropout.seed), shape);
  const Value is_dropped = apply(Fn::less, draws, value_as(dropout.p, DType::f32));
  const Array scale = where(dropout.p < 1, 1 / (1 - dropout.p), 0.0);
  return select(is_dropped, scalar_like(x, 0), x * value_as(scale, x.dtype()));
}

Array dropout(const Array& x, const Dropout& options, const std::vector<int64_t>& shared_axes) {
  return record("dropout", {x}, [&] {
    const DType dtype = floating(promoted({x}));
    const Value value = value_as(x, dtype);
    return rounded(dropped(value, options, sorted_axes(value, shared_axes)), dtype);
  });
}

Array batch_norm_training(const Array& x, RunningStatistics* running, const NormOptions& options,
                          const Array& momentum) {
  const std::vector<Array> operands = present({x, options.weight, options.bias});
  return record("batch_norm", operands, [&] {
    const DType dtype = floating(promoted(operands));
    const Value v = value_as(x, dtype);
    check(v.rank() >= 2, "expected a batch and channels");
    std::vector<int64_t> axes = importer::axes_from(2, v);
    axes.push_back(0);
    const Dim count = element_count(permuted(v.shape(), sorted_axes(v, axes)));
    v.graph().require({2, Requirement::Relation::at_most, count,
                       "training needs more than one element in each channel"});

    const ChannelNorm op{.groups = v.dim(1), .epsilon = options.epsilon, .spans_batch = true};
    if (running) {
      const auto follow = [&](std::string_view name, Array& statistic, Value now,
                              const Array& scale) {
        const Array old =
            exact(shaped(name, value_as(statistic, v.dtype()), {v.dim(1)}), v.dtype());
        const Array next = stop_gradient(exact(reshape(now, {v.dim(1)}), v.dtype()));
        statistic = astype(old * (1 - momentum) + next * (scale * momentum), statistic.dtype());
      };
      const Array n = Trace::current().number(count);
      const Value moments = op.moments(v);
      follow("running_mean", running->mean, row_of(moments, Moments::kMean), 1);
      follow("running_var", running->var, row_of(moments, Moments::kVariance), n / (n - 1));
    }
    const auto spread = [&](const std::optional<Array>& values) {
      return values ? importer::per_channel(value_as(*values, dtype), v) : Value{};
    };
    return rounded(channel_norm(op, v, spread(options.weight), spread(options.bias)), dtype);
  });
}

Array fake_quantize(const Array& x, const Array& scale, const Array& zero_point, int64_t quant_min,
                    int64_t quant_max) {
  return record("fake_quantize", {x, scale, zero_point}, [&] {
    check(quant_min <= quant_max, "quant_min, {}, is above quant_max, {}", quant_min, quant_max);
    const DType dtype = floating(promoted({x}));
    const Array wide = astype(x, widened(dtype));
    const auto spread = [&](const Array& a) {
      return broadcast_to(stop_gradient(astype(a, wide.dtype())), x.shape());
    };
    const Array code = round(stop_gradient(wide) / spread(scale)) + spread(zero_point);
    const Array held = clip(code, quant_min, quant_max);
    const Array zero_with_gradient = where(held == code, wide - stop_gradient(wide), 0);
    return astype((held - spread(zero_point)) * spread(scale) + zero_with_gradient, dtype);
  });
}

}  // namespace pippin::nn
