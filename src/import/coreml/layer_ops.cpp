// Matrix products, attention, convolution, pooling, norms and reductions.

#include "base/words.h"
#include "import/coreml/op_reader.h"
#include "import/layers.h"
#include "ops/conv_transpose.h"
#include "ops/einsum.h"
#include "ops/ops.h"

namespace pippin::importer::coreml {
namespace {

constexpr double kDefaultEpsilon = 1e-5;

/// From iOS 17, a product's constant may be integers where its other operand is floats, or the
/// reverse. It is then computed in floats.
Value promoted(Value x, Value other) {
  return is_float(other.dtype()) ? cast(x, other.dtype()) : x;
}

Value import_linear(OpReader& op) {
  const Value x = op.input("x");
  const Value weight = promoted(op.input("weight"), x);
  const Value y = matmul(promoted(x, weight), transpose(weight));
  return cast(scale_and_shift(y, {}, op.optional_input("bias")), x.dtype());
}

/// The result has the type of the operand that isn't a constant.
Value import_matmul(OpReader& op) {
  const auto operand = [&](std::string_view name, std::string_view transposed) {
    const Value value = op.input(name);
    return op.flag(transposed) && value.rank() > 1 ? transpose(value) : value;
  };
  const Value x = operand("x", "transpose_x");
  const Value y = operand("y", "transpose_y");
  const Value product = matmul(promoted(x, y), promoted(y, x));
  return cast(product, op.stored("x").as<Constant>() ? y.dtype() : x.dtype());
}

Value import_attention(OpReader& op) {
  const auto [q, scale] = with_default_scale(op.input("query"));
  const Value k = op.input("key");
  const Value v = op.input("value");
  const Value mask = op.optional_input("attn_mask");
  return attention(q, k, v, mask ? mask_as_bias(mask, q.dtype()) : mask, scale);
}

Padding read_padding(OpReader& op) {
  return choose<Padding>("pad_type", lower_case(op.string("pad_type", "valid")),
                         {{"valid", Padding::none},
                          {"custom", Padding::given},
                          {"same", Padding::same_upper},
                          {"same_lower", Padding::same_lower}});
}

/// How `window` moves over spatial axes of these sizes.
Sliding read_sliding(OpReader& op, const Shape& sizes, const Shape& window) {
  const size_t axes = sizes.size();
  const std::vector<int64_t> ones(axes, 1);
  const Padding padding = read_padding(op);
  Sliding given{.strides = op.integers("strides", ones),
                .dilations = op.integers("dilations", ones)};
  if (padding == Padding::given) {
    const auto pad = op.integers("pad", std::vector<int64_t>(2 * axes, 0));
    check_length("pad", pad.size(), 2 * axes);
    for (size_t axis = 0; axis < axes; ++axis) {
      given.before.emplace_back(pad[2 * axis]);
      given.after.emplace_back(pad[2 * axis + 1]);
    }
  }
  return padded(given, padding, sizes, window);
}

Value convolve(OpReader& op, Value x, Value weights) {
  const Sliding sliding = read_sliding(op, spatial_sizes(x), window_of(weights, x));
  const Value y = conv(x, weights, {sliding, op.integer("groups", 1)});
  return scale_and_shift(y, {}, per_channel(op.optional_input("bias"), y));
}

Value import_conv(OpReader& op) {
  const Value x = op.input("x");
  return convolve(op, x, op.input("weight"));
}

/// The scale and the offset are each one number, or one for each output channel.
Value import_conv_quantized(OpReader& op) {
  const std::string_view type = op.string("quantization_type");
  check(type == "linear", "expected quantization_type to be linear, but found \"{}\"", type);
  const Value x = op.input("x");
  const Value codes = cast(op.input("weight"), x.dtype());
  Shape by_output(spatial_rank(codes) + 2, 1);
  by_output[0] = -1;
  const Value scale = reshape(op.input("quant_scale"), by_output);
  return convolve(op, x, scale_and_shift(codes, scale, reshape(op.input("quant_bias"), by_output)));
}

/// The spatial sizes that a convolution would turn into those of `x`. A stride leaves a choice.
Shape transposed_sizes(OpReader& op, Value x, const Shape& window) {
  if (op.has("output_shape")) {
    const Shape shape = op.dims("output_shape");
    check_length("output_shape", shape.size(), x.rank());
    return {shape.begin() + 2, shape.end()};
  }
  Shape sizes = spatial_sizes(x);
  const Sliding sliding = read_sliding(op, sizes, window);
  const Padding padding = read_padding(op);
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    const Dim margins = sliding.before[axis] + sliding.after[axis];
    const Dim last_window = padding == Padding::none || padding == Padding::given
                                ? sliding.extent(axis, window[axis]) - margins
                                : sliding.strides[axis];
    sizes[axis] = (sizes[axis] - 1) * sliding.strides[axis] + last_window;
  }
  return sizes;
}

Value import_conv_transpose(OpReader& op) {
  const Value x = op.input("x");
  const Value weights = op.input("weight");
  const Shape window = window_of(weights, x);
  const Shape sizes = transposed_sizes(op, x, window);
  const Conv forward{read_sliding(op, sizes, window), op.integer("groups", 1)};
  return conv_transpose(x, weights, op.optional_input("bias"), forward, sizes);
}

/// Unlike ONNX, Core ML treats what ceil mode adds as more padding, which an average may count.
Pool read_pool(OpReader& op, Value x, Pool::Kind kind) {
  const Extents window = op.integers("kernel_sizes");
  Pool pooling{kind, window, read_sliding(op, spatial_sizes(x), shape_of(window))};
  if (!op.flag("ceil_mode")) return pooling;
  for (size_t axis = 0; axis < window.size(); ++axis) {
    Dim& after = pooling.sliding.after[axis];
    const auto late = after == 0 ? LateWindow::kept : LateWindow::dropped;
    after = after + ceil_mode_overhang(pooling, x, axis, late);
  }
  return pooling;
}

Value import_max_pool(OpReader& op) {
  const Value x = op.input("x");
  return pool(x, read_pool(op, x, Pool::Kind::max));
}

Value import_avg_pool(OpReader& op) {
  using enum Pool::Kind;
  const Value x = op.input("x");
  const auto kind = op.flag("exclude_padding_from_average") ? average : padded_average;
  return pool(x, read_pool(op, x, kind));
}

Value import_l2_pool(OpReader& op) {
  const Value x = op.input("x");
  return power_pool(x, read_pool(op, x, Pool::Kind::padded_average), 2);
}

Value import_batch_norm(OpReader& op) {
  const Value x = op.input("x");
  const auto channels = [&](std::string_view name) { return per_channel(op.input(name), x); };
  const auto optional = [&](std::string_view name) {
    return op.has(name) ? channels(name) : Value{};
  };
  return batch_norm(x, channels("mean"), channels("variance"), optional("gamma"), optional("beta"),
                    op.number("epsilon", kDefaultEpsilon));
}

Value import_instance_norm(OpReader& op) {
  const Value x = op.input("x");
  const Value y = layer_norm(x, axes_from(2, x), op.number("epsilon", kDefaultEpsilon));
  return scale_and_shift(y, per_channel(op.optional_input("gamma"), x),
                         per_channel(op.optional_input("beta"), x));
}

/// `gamma` and `beta` have only the normalised axes, which need not be the last.
Value import_layer_norm(OpReader& op) {
  const Value x = op.input("x");
  const AxisList axes = op.integers("axes", axes_from(0, x));
  const Axes sorted = sorted_axes(x, axes);
  Shape spread(x.rank(), 1);
  for (const int axis : sorted) spread[axis] = x.dim(axis);
  spread.erase(spread.begin(), sorted.empty() ? spread.end() : spread.begin() + sorted.front());
  const auto weights = [&](std::string_view name) {
    return op.has(name) ? reshape(op.input(name), spread) : Value{};
  };
  const Value y = layer_norm(x, axes, op.number("epsilon", kDefaultEpsilon));
  return scale_and_shift(y, weights("gamma"), weights("beta"));
}

Value import_l2_norm(OpReader& op) {
  const Value x = op.input("x");
  return x * rsqrt(sum_of_squares(x, {-3, -2, -1}, KeepDims::yes) + op.number("epsilon", 1e-6));
}

/// An even window has its extra channel before the middle, as in PyTorch and unlike in ONNX.
Value import_local_response_norm(OpReader& op) {
  const int64_t size = op.integer("size");
  return local_response_norm(op.input("x"), {size, size / 2, op.number("alpha", 1e-4),
                                             op.number("beta", 0.75), op.number("k", 1)});
}

template <Reducer reducer>
Value reduction(OpReader& op) {
  const Value x = op.input("x");
  return reducer(x, op.integers("axes", axes_from(0, x)),
                 op.flag("keep_dims") ? KeepDims::yes : KeepDims::no);
}

constexpr Rule kLayerRules[] = {
    {"avg_pool", import_avg_pool},
    {"batch_norm", import_batch_norm},
    {"conv", import_conv},
    {"conv_quantized", import_conv_quantized},
    {"conv_transpose", import_conv_transpose},
    {"einsum", [](OpReader& op) { return einsum(op.string("equation"), op.inputs("values")); }},
    {"instance_norm", import_instance_norm},
    {"l2_norm", import_l2_norm},
    {"l2_pool", import_l2_pool},
    {"layer_norm", import_layer_norm},
    {"linear", import_linear},
    {"local_response_norm", import_local_response_norm},
    {"matmul", import_matmul},
    {"max_pool", import_max_pool},
    {"reduce_l1_norm", reduction<l1_norm>},
    {"reduce_l2_norm", reduction<l2_norm>},
    {"reduce_log_sum", reduction<log_sum>},
    {"reduce_log_sum_exp", reduction<log_sum_exp>},
    {"reduce_max", reduction<fold<Reduction::max>>},
    {"reduce_mean", reduction<mean>},
    {"reduce_min", reduction<fold<Reduction::min>>},
    {"reduce_prod", reduction<fold<Reduction::product>>},
    {"reduce_sum", reduction<fold<Reduction::sum>>},
    {"reduce_sum_square", reduction<sum_of_squares>},
    {"scaled_dot_product_attention", import_attention},
    {"softmax", [](OpReader& op) { return softmax(op.input("x"), op.integer("axis", -1)); }},
};

}  // namespace

std::span<const Rule> layer_rules() { return kLayerRules; }

}  // namespace pippin::importer::coreml
