// Matrix products, convolution, pooling, norms and reductions.

#include "import/activations.h"
#include "import/arranging.h"
#include "import/layers.h"
#include "import/onnx/op_reader.h"
#include "ops/ops.h"

namespace pippin::importer::onnx {
namespace {

constexpr float kDefaultEpsilon = 1e-5F;

/// Since opset 29, A may have any rank but 0.
Value import_gemm(OpReader& op) {
  const auto operand = [&](size_t index, std::string_view transposed) {
    const Value x = op.input(index);
    return op.flag(transposed) && x.rank() > 1 ? transpose(x) : x;
  };
  const auto scaled = [](Value x, double factor) { return factor == 1 ? x : x * factor; };
  const Value a = operand(0, "transA");
  const Value b = operand(1, "transB");
  check(b.rank() == 2, "expected B to be a matrix, but found {}", b.type());
  const Value y = scaled(matmul(a, b), op.real("alpha", 1));
  const double beta = op.real("beta", 1);
  return op.has_input(2) && beta != 0 ? y + scaled(op.input(2), beta) : y;
}

Padding read_padding(OpReader& op) {
  return choose<Padding>("auto_pad", op.string("auto_pad", "NOTSET"),
                         {{"NOTSET", Padding::given},
                          {"VALID", Padding::none},
                          {"SAME_UPPER", Padding::same_upper},
                          {"SAME_LOWER", Padding::same_lower}});
}

Sliding read_sliding(OpReader& op, Value x, const Shape& window) {
  const size_t axes = spatial_rank(x);
  const std::vector<int64_t> ones(axes, 1);
  const auto pads = op.integers("pads", std::vector<int64_t>(2 * axes, 0));
  check_length("pads", pads.size(), 2 * axes);
  const auto middle = pads.begin() + std::ssize(ones);
  const Sliding given{.strides = op.integers("strides", ones),
                      .dilations = op.integers("dilations", ones),
                      .before = Shape(pads.begin(), middle),
                      .after = Shape(middle, pads.end())};
  return padded(given, read_padding(op), x, window);
}

Value import_conv(OpReader& op) {
  const Value x = op.input(0);
  const Value weights = op.input(1);
  const Shape window = window_of(weights, x);
  if (const auto actual = static_extents(window)) {
    const Extents stated = op.integers("kernel_shape", {actual->begin(), actual->end()});
    check(stated == *actual, "kernel_shape is {}, but the weights are {}", stated, weights.type());
  }
  op.ignore({"kernel_shape"});
  const Value y = conv(x, weights, {read_sliding(op, x, window), op.integer("group", 1)});
  return op.has_input(2) ? y + per_channel(op.input(2), y) : y;
}

Value read_pool(OpReader& op, Pool::Kind kind) {
  const Value x = op.input(0);
  const Extents window = op.attribute("kernel_shape").integers();
  Pool pooling{kind, window, read_sliding(op, x, shape_of(window))};
  if (op.flag("ceil_mode") && read_padding(op) == Padding::given) {
    for (size_t axis = 0; axis < window.size(); ++axis) {
      pooling.overhang.push_back(ceil_mode_overhang(pooling, x, axis, LateWindow::dropped));
    }
  }
  return pool(x, pooling);
}

Value import_max_pool(OpReader& op) {
  check(!op.has_output(1), "the output Indices is not supported");
  op.ignore({"storage_order"});  // It concerns only the indices.
  return read_pool(op, Pool::Kind::max);
}

Value import_average_pool(OpReader& op) {
  using enum Pool::Kind;
  return read_pool(op, op.flag("count_include_pad") ? padded_average : average);
}

template <Reducer reducer>
Value global_pool(OpReader& op) {
  const Value x = op.input(0);
  return reducer(x, axes_from(2, x), KeepDims::yes);
}

template <Reducer reducer>
Value reduction(OpReader& op) {
  const Value x = op.input(0);
  AxisList axes = op.has_list("axes", 1) ? op.fixed_list("axes", 1) : AxisList{};
  if (!op.flag("noop_with_empty_axes") && axes.empty()) axes = axes_from(0, x);
  return reducer(x, axes, op.flag("keepdims", true) ? KeepDims::yes : KeepDims::no);
}

/// Before opset 13, these work over all the axes from `axis` on, as if they were one.
template <Value (*function)(Value, int64_t)>
Value along_axis(OpReader& op) {
  const Value x = op.input(0);
  const int axis = x.axis(op.integer("axis", op.opset() < 13 ? 1 : -1));
  if (op.opset() >= 13 || axis == x.rank() - 1) return function(x, axis);
  return reshape(function(flatten(x, axis), 1), x.shape());
}

Value log_softmax(Value x, int64_t axis) {
  const Value shifted = x - reduce(Reduction::max, x, {axis}, KeepDims::yes);
  return shifted - log_sum(exp(shifted), {axis}, KeepDims::yes);
}

Value variance(Value x, const AxisList& axes) {
  const Value centred = x - mean(x, axes, KeepDims::yes);
  return mean(centred * centred, axes, KeepDims::yes);
}

Results import_batch_normalization(OpReader& op) {
  const Value x = op.input(0);
  const bool is_per_channel = op.flag("spatial", true) && x.rank() > 1;
  const auto parameter = [&](size_t index) {
    return is_per_channel ? per_channel(op.input(index), x) : op.input(index);
  };
  const Value scale = parameter(1);
  const Value bias = parameter(2);
  const double epsilon = op.real("epsilon", kDefaultEpsilon);
  const double momentum = op.real("momentum", 0.9F);
  if (!op.flag("training_mode")) {
    return {batch_norm(x, parameter(3), parameter(4), scale, bias, epsilon)};
  }

  AxisList axes = axes_from(2, x);
  axes.push_back(0);
  const Value batch_mean = mean(x, axes, KeepDims::yes);
  const Value batch_variance = variance(x, axes);
  const auto running = [&](size_t index, Value latest) -> Result {
    const Value old = op.input(index);
    const Value update = cast(reshape(latest, old.shape()), old.dtype());
    return {old * momentum + update * (1 - momentum), op.source(index).declared};
  };
  return {batch_norm(x, batch_mean, batch_variance, scale, bias, epsilon), running(3, batch_mean),
          running(4, batch_variance)};
}

Value import_instance_normalization(OpReader& op) {
  const Value x = op.input(0);
  const Value y = layer_norm(x, axes_from(2, x), op.real("epsilon", kDefaultEpsilon));
  return scale_and_shift(y, per_channel(op.input(1), x), per_channel(op.input(2), x));
}

/// Statistics are computed in f32 at least, whatever narrower type a model would settle for.
Value stashed(OpReader& op, Value x) {
  const DType stash = element_type(op.integer("stash_type", 1)).dtype();
  return stash == DType::f64 ? cast(x, stash) : x;
}

/// The scale and the bias are for each group before opset 21, and for each channel since.
Value import_group_normalization(OpReader& op) {
  const Value x = op.input(0);
  const int64_t groups = op.attribute("num_groups").integer();
  check(groups > 0, "expected num_groups to be positive, but found {}", groups);
  Shape grouped = x.shape();
  const Dim channels = floor_div(x.dim(1), groups);
  grouped[1] = channels;
  grouped.insert(grouped.begin() + 1, groups);
  Value y = stashed(op, reshape(x, grouped));
  y = cast(layer_norm(y, axes_from(2, y), op.real("epsilon", kDefaultEpsilon)), x.dtype());
  if (op.opset() >= 21) y = reshape(y, x.shape());
  y = scale_and_shift(y, per_channel(op.input(1), y), per_channel(op.input(2), y));
  return reshape(y, x.shape());
}

Results import_layer_normalization(OpReader& op) {
  const Value input = op.input(0);
  const Value x = stashed(op, input);
  const AxisList axes = axes_from(x.axis(op.integer("axis", -1)), x);
  const double epsilon = op.real("epsilon", kDefaultEpsilon);
  const Value normal = cast(layer_norm(x, axes, epsilon), input.dtype());
  const Value y = scale_and_shift(normal, op.input(1), op.optional_input(2));
  if (op.output_count() == 1) return {y};
  const DType stash = element_type(op.integer("stash_type", 1)).dtype();
  const auto statistic = [&](Value value) { return Result(cast(value, widened(stash)), stash); };
  return {y, statistic(mean(x, axes, KeepDims::yes)),
          statistic(rsqrt(variance(x, axes) + epsilon))};
}

/// The result has the type of the scale.
Results import_rms_normalization(OpReader& op) {
  const Value x = stashed(op, op.input(0));
  const Value scale = op.input(1);
  const AxisList axes = axes_from(x.axis(op.integer("axis", -1)), x);
  const Value normal = rms_norm(x, axes, op.real("epsilon", kDefaultEpsilon));
  return {{cast(normal, scale.dtype()) * scale, op.source(1).declared}};
}

Value import_lp_normalization(OpReader& op) {
  const Value x = op.input(0);
  const int64_t p = op.integer("p", 2);
  check(p == 1 || p == 2, "expected p to be 1 or 2, but found {}", p);
  const Value norm = (p == 1 ? l1_norm : l2_norm)(x, {op.integer("axis", -1)}, KeepDims::yes);
  const Value zero = scalar_like(x, 0);
  return select(apply(Fn::equal, norm, zero), zero, x / norm);
}

constexpr Rule kRules[] = {
    {"AveragePool", import_average_pool},
    {"BatchNormalization", import_batch_normalization},
    {"Conv", import_conv},
    {"Gemm", import_gemm},
    {"GlobalAveragePool", global_pool<mean>},
    {"GlobalMaxPool", global_pool<fold<Reduction::max>>},
    {"GroupNormalization", import_group_normalization},
    {"InstanceNormalization", import_instance_normalization},
    {"LayerNormalization", import_layer_normalization},
    {"LogSoftmax", along_axis<log_softmax>},
    {"LpNormalization", import_lp_normalization},
    {"MatMul", [](OpReader& op) { return matmul(op.input(0), op.input(1)); }},
    {"MaxPool", import_max_pool},
    {"RMSNormalization", import_rms_normalization},
    {"ReduceL1", reduction<l1_norm>},
    {"ReduceL2", reduction<l2_norm>},
    {"ReduceLogSum", reduction<log_sum>},
    {"ReduceLogSumExp", reduction<log_sum_exp>},
    {"ReduceMax", reduction<fold<Reduction::max>>},
    {"ReduceMean", reduction<mean>},
    {"ReduceMin", reduction<fold<Reduction::min>>},
    {"ReduceProd", reduction<fold<Reduction::product>>},
    {"ReduceSum", reduction<fold<Reduction::sum>>},
    {"ReduceSumSquare", reduction<sum_of_squares>},
    {"Softmax", along_axis<softmax>},
};

}  // namespace

std::span<const Rule> layer_rules() { return kRules; }

}  // namespace pippin::importer::onnx
