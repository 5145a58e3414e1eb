// Matrix products, norms and reductions.

#include "import/activations.h"
#include "import/arranging.h"
#include "import/layers.h"
#include "import/onnx/op_reader.h"
#include "ops/einsum.h"
#include "ops/ops.h"
#include "ops/ordering.h"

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

template <Reducer reducer>
Value global_pool(OpReader& op) {
  const Value x = op.input(0);
  return reducer(x, axes_from(2, x), KeepDims::yes);
}

Value import_global_lp_pool(OpReader& op) {
  const int64_t p = op.integer("p", 2);
  check(p > 0, "expected p to be positive, but found {}", p);
  if (p <= 2) return p == 1 ? global_pool<l1_norm>(op) : global_pool<l2_norm>(op);
  const Value x = op.input(0);
  const Value power = scalar_like(x, static_cast<double>(p));
  const Value sum =
      reduce(Reduction::sum, apply(Fn::pow, abs(x), power), axes_from(2, x), KeepDims::yes);
  return apply(Fn::pow, sum, reciprocal(power));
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

Value hardmax(Value x, int64_t axis) {
  Shape along(x.rank() - x.axis(axis), 1);
  along[0] = x.dim(axis);
  const Value places = reshape(iota(x.graph(), x.dim(axis)), along);
  return cast(apply(Fn::equal, places, argmax(x, axis, KeepDims::yes)), x.dtype());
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
  Value y = stashed(op, in_groups(x, op.attribute("num_groups").integer()));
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
  const Value is_zero = apply(Fn::equal, norm, zero);
  return select(is_zero, zero, x / select(is_zero, scalar_like(x, 1), norm));
}

Value import_mean_variance_normalization(OpReader& op) {
  const Value x = op.input(0);
  AxisList axes = op.integers("axes", {0, 2, 3});
  if (axes.empty()) axes = axes_from(0, x);
  const Value deviation = sqrt(flat_at_zero(variance(x, axes)));
  return (x - mean(x, axes, KeepDims::yes)) / (deviation + op.real("epsilon", 1e-9F));
}

Value import_lrn(OpReader& op) {
  const int64_t size = op.attribute("size").integer();
  check(size > 0, "expected size to be positive, but found {}", size);
  return local_response_norm(op.input(0), {size, (size - 1) / 2, op.real("alpha", 1e-4F),
                                           op.real("beta", 0.75F), op.real("bias", 1)});
}

Value import_einsum(OpReader& op) { return einsum(op.attribute("equation").string(), op.inputs()); }

constexpr Rule kLayerRules[] = {
    {"BatchNormalization", import_batch_normalization},
    {"Einsum", import_einsum},
    {"Gemm", import_gemm},
    {"GlobalAveragePool", global_pool<mean>},
    {"GlobalLpPool", import_global_lp_pool},
    {"GlobalMaxPool", global_pool<fold<Reduction::max>>},
    {"GroupNormalization", import_group_normalization},
    {"Hardmax", along_axis<hardmax>},
    {"InstanceNormalization", import_instance_normalization},
    {"LRN", import_lrn},
    {"LayerNormalization", import_layer_normalization},
    {"LogSoftmax", along_axis<log_softmax>},
    {"LpNormalization", import_lp_normalization},
    {"MatMul", [](OpReader& op) { return matmul(op.input(0), op.input(1)); }},
    {"MeanVarianceNormalization", import_mean_variance_normalization},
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

std::span<const Rule> layer_rules() { return kLayerRules; }

}  // namespace pippin::importer::onnx
