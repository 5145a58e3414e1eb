#include "pippin/nn.h"

#include "api/dropout.h"
#include "api/promotion.h"
#include "import/layers.h"
#include "ops/channel_norm.h"
#include "ops/diagonals.h"
#include "ops/indexing.h"
#include "ops/ops.h"

namespace pippin::nn {
namespace {

using Normalise = Value (*)(Value x, const std::vector<int64_t>& axes, double epsilon);

Array activated(std::string_view name, const Array& x,
                const std::function<Value(Value)>& activate) {
  return record(name, {x}, [&] {
    const DType dtype = floating(promoted({x}));
    return rounded(activate(value_as(x, dtype)), dtype);
  });
}

/// A weight or a bias may broadcast to `y`, but must not make it any larger.
Value within_shape(std::string_view name, Value parameter, Value y) {
  const std::string problem = text("{} does not broadcast to {}", name, y.shape());
  check(parameter.rank() <= y.rank(), "{}", problem);
  for (int axis = -parameter.rank(); axis < 0; ++axis) {
    y.graph().require(
        {parameter.dim(axis), Requirement::Relation::broadcasts_to, y.dim(axis), problem});
  }
  return parameter;
}

Array normalised(std::string_view name, Normalise normalise, const Array& x,
                 const std::vector<Array>& sizes, const NormOptions& options) {
  const std::vector<Array> operands = present({x, options.weight, options.bias});
  return record(name, operands, [&] {
    const DType dtype = floating(promoted(operands));
    Value y = value_as(x, dtype);
    const Shape shape = Trace::current().shape_of(sizes);
    const std::string problem = text("the last axes do not have the sizes {}", shape);
    check(!shape.empty() && std::ssize(shape) <= y.rank(), "{}", problem);
    std::vector<int64_t> axes;
    for (const Dim& size : shape) {
      axes.push_back(std::ssize(axes) - std::ssize(shape));
      y.graph().require({y.dim(axes.back()), Requirement::Relation::equal, size, problem});
    }
    y = normalise(y, axes, options.epsilon);
    if (options.weight) y = y * within_shape("the weight", value_as(*options.weight, dtype), y);
    return rounded(
        options.bias ? y + within_shape("the bias", value_as(*options.bias, dtype), y) : y, dtype);
  });
}

/// `normalise` takes x, and the weight and the bias as they broadcast to it, or null.
Array normalised_by_channel(std::string_view name, std::vector<Array> operands,
                            const NormOptions& options,
                            const std::function<Value(Value, Value, Value)>& normalise) {
  for (const Array& parameter : present({options.weight, options.bias}))
    operands.push_back(parameter);
  return record(name, operands, [&] {
    const DType dtype = floating(promoted(operands));
    const Value x = value_as(operands[0], dtype);
    check(x.rank() >= 2, "expected a batch and channels");
    const auto spread = [&](const std::optional<Array>& values) {
      return values ? importer::per_channel(value_as(*values, dtype), x) : Value{};
    };
    return rounded(normalise(x, spread(options.weight), spread(options.bias)), dtype);
  });
}

/// Repeats each head of `x` until it has as many as `query`.
Array with_heads_of(const Array& query, const Array& x) {
  const Value value = Trace::current().value_of(x);
  const Dim heads = Trace::current().value_of(query).dim(-3);
  const Dim group = floor_div(heads, value.dim(-3));
  value.graph().require({group * value.dim(-3), Requirement::Relation::equal, heads,
                         "the query's heads are not a multiple of the others'"});
  Shape repeated = value.shape();
  repeated.insert(repeated.end() - 2, group);
  Shape merged = value.shape();
  merged[value.axis(-3)] = heads;
  return exact(reshape(broadcast_to(unsqueeze(value, {-3}), repeated), merged), x.dtype());
}

/// What is added to the scores, if anything.
Value score_bias(Value q, Value k, const AttentionOptions& options) {
  if (!options.mask)
    return options.is_causal ? causal_bias(q.graph(), q.dtype(), q.dim(-2), k.dim(-2)) : Value();
  const Array& mask = *options.mask;
  const Value bias =
      value_as(mask.dtype() == DType::boolean ? where(mask, 0.0, -HUGE_VAL) : mask, q.dtype());
  if (!options.is_causal) return bias;
  const Value causal = causal_bias(q.graph(), q.dtype(), q.dim(-2), k.dim(-2));
  return select(apply(Fn::equal, causal, scalar_like(q, 0)), bias, causal);
}

/// The softmax of each row. One that `bias` hides whole is zeros, and so is its gradient.
Value shares_of(Value scores, Value bias) {
  if (!bias) return pippin::softmax(scores, -1);
  const Value biased = scores + bias;
  const Value zero = scalar_like(scores, 0);
  const Value peak = reduce(Reduction::max, biased, {-1}, KeepDims::yes);
  const Value is_hidden = apply(Fn::equal, peak, scalar_like(scores, -HUGE_VAL));
  return select(is_hidden, zero, pippin::softmax(select(is_hidden, zero, biased), -1));
}

}  // namespace

Array relu(const Array& x) {
  return record("relu", {x}, [&] { return maximum(x, 0); });
}

Array silu(const Array& x) {
  return activated("silu", x, [](Value v) { return apply(Fn::silu, v); });
}

Array gelu(const Array& x) {
  return activated("gelu", x, [](Value v) { return apply(Fn::gelu, v); });
}

Array gelu_tanh(const Array& x) {
  return activated("gelu", x, [](Value v) { return apply(Fn::gelu_tanh, v); });
}

Array softmax(const Array& x, int64_t axis) {
  return activated("softmax", x, [&](Value v) { return pippin::softmax(v, axis); });
}

Array linear(const Array& x, const Array& weight, const std::optional<Array>& bias) {
  const std::vector<Array> operands = present({x, weight, bias});
  return record("linear", operands, [&] {
    const DType dtype = promoted(operands);
    const Value w = value_as(weight, dtype);
    const Value y = matmul(value_as(x, dtype), w.rank() == 1 ? w : transpose(w));
    return rounded(bias ? y + within_shape("the bias", value_as(*bias, dtype), y) : y, dtype);
  });
}

Array embedding(const Array& indices, const Array& weight) {
  return record("embedding", {indices, weight}, [&] {
    check(weight.rank() == 2, "the weight is not a matrix");
    const Trace& trace = Trace::current();
    return exact(gather_at(trace.value_of(weight), {trace.value_of(indices)}, Negative::refused),
                 weight.dtype());
  });
}

Array rms_norm(const Array& x, const std::vector<Array>& shape, const NormOptions& options) {
  return normalised("rms_norm", pippin::rms_norm, x, shape, options);
}

Array layer_norm(const Array& x, const std::vector<Array>& shape, const NormOptions& options) {
  return normalised("layer_norm", pippin::layer_norm, x, shape, options);
}

Array batch_norm(const Array& x, const Array& running_mean, const Array& running_var,
                 const NormOptions& options) {
  const auto normalise = [&](Value v, Value weight, Value bias) {
    const auto spread = [&](const Array& values) {
      return importer::per_channel(value_as(values, v.dtype()), v);
    };
    const Value mean = spread(running_mean);
    return importer::batch_norm(v, mean, spread(running_var), weight, bias, options.epsilon);
  };
  return normalised_by_channel("batch_norm", {x, running_mean, running_var}, options, normalise);
}

Array group_norm(const Array& x, int64_t num_groups, const NormOptions& options) {
  return normalised_by_channel("group_norm", {x}, options, [&](Value v, Value weight, Value bias) {
    importer::in_groups(v, num_groups);  // For its checks.
    return channel_norm({num_groups, options.epsilon}, v, weight, bias);
  });
}

Array instance_norm(const Array& x, const NormOptions& options) {
  return normalised_by_channel("instance_norm", {x}, options,
                               [&](Value v, Value weight, Value bias) {
                                 check(v.rank() > 2, "expected a batch, channels and spatial axes");
                                 return channel_norm({v.dim(1), options.epsilon}, v, weight, bias);
                               });
}

Array scaled_dot_product_attention(const Array& query, const Array& key, const Array& value,
                                   const AttentionOptions& options) {
  return record("scaled_dot_product_attention", present({query, key, value, options.mask}), [&] {
    const DType dtype = floating(promoted({query, key, value}));
    const auto shared = [&](const Array& x) {
      return value_as(options.grouped ? with_heads_of(query, x) : x, dtype);
    };
    // The op's own scale is fixed, and a given one may change from call to call.
    const Value unscaled = value_as(query, dtype);
    const auto [q, scale] =
        options.scale ? std::pair(unscaled * value_as(*options.scale, widened(dtype)), 1.0)
                      : importer::with_default_scale(unscaled);
    const Value k = shared(key);
    const Value v = shared(value);
    const Value added = score_bias(q, k, options);
    if (options.dropout && drops(*options.dropout)) {
      const Value shares = shares_of(matmul(q, transpose(k)) * scale, added);
      return rounded(matmul(dropped(shares, *options.dropout), v), dtype);
    }
    if (!options.mask) return rounded(attention(q, k, v, added, scale), dtype);
    return rounded(q.graph().add(Attention{scale, Attention::Zeros::hidden}, {q, k, v, added}),
                   dtype);
  });
}

}  // namespace pippin::nn
