// Activations, norms and products, each joined with its neighbours.

#include "import/activations.h"
#include "import/layers.h"
#include "import/onnx/microsoft.h"
#include "ops/ops.h"

namespace pippin::importer::onnx {
namespace {

constexpr float kBertEpsilon = 1e-12F;

template <Fn fn>
Value after_bias(OpReader& op) {
  return apply(fn, scale_and_shift(op.input(0), {}, op.optional_input(1)));
}

Value import_quick_gelu(OpReader& op) {
  const Value x = op.input(0);
  const double alpha = op.real("alpha", 1.702F);
  return alpha == 1 ? apply(Fn::silu, x) : x * sigmoid(x * alpha);
}

/// `batches` moves the first axis to just before the last, ahead of `matrices`.
Value transposed_operand(OpReader& op, size_t index, std::string_view batches,
                         std::string_view matrices) {
  Value x = op.input(index);
  if (op.flag(batches)) {
    check(x.rank() >= 3, "{} needs a rank of 3 or more, but found {}", batches, x.type());
    AxisList order = axes_from(0, x);
    std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
    x = transpose(x, order);
  }
  return op.flag(matrices) && x.rank() > 1 ? transpose(x) : x;
}

Value import_fused_matmul(OpReader& op) {
  const Value a = transposed_operand(op, 0, "transBatchA", "transA");
  const Value b = transposed_operand(op, 1, "transBatchB", "transB");
  return matmul(a, b) * op.real("alpha", 1);
}

Result inverse_rms(Value x, const AxisList& axes, double epsilon) {
  return {cast(rsqrt(mean(x * x, axes, KeepDims::yes) + epsilon), DType::f32), DType::f32};
}

Results import_simplified_layer_norm(OpReader& op) {
  op.ignore({"stash_type"});
  const Value x = op.input(0);
  const AxisList axes = axes_from(x.axis(op.integer("axis", -1)), x);
  const double epsilon = op.real("epsilon", 1e-5F);
  const Value scale = op.input(1);
  return {{cast(rms_norm(x, axes, epsilon), scale.dtype()) * scale, op.source(1).declared},
          inverse_rms(x, axes, epsilon)};
}

/// The simplified form is an RMS norm, and has no shift among its inputs.
template <bool kSimplified>
Results import_skip_layer_norm(OpReader& op) {
  const Value bias = op.optional_input(kSimplified ? 3 : 4);
  const Value sum = scale_and_shift(op.input(0), {}, bias) + op.input(1);
  const double epsilon = op.real("epsilon", kBertEpsilon);
  const Value normal = (kSimplified ? rms_norm : layer_norm)(sum, {-1}, epsilon);
  const Value average = mean(sum, {-1}, KeepDims::yes);
  const Value centre = kSimplified ? broadcast_to(scalar_like(sum, 0), average.shape()) : average;
  return {scale_and_shift(normal, op.input(2), kSimplified ? Value() : op.optional_input(3)),
          {cast(centre, DType::f32), DType::f32},
          inverse_rms(sum - centre, {-1}, epsilon),
          sum};
}

/// The second result counts the tokens that the mask keeps.
Results import_embed_layer_norm(OpReader& op) {
  enum : uint8_t {
    kIds,
    kSegmentIds,
    kWords,
    kPlaces,
    kSegments,
    kScale,
    kShift,
    kMask,
    kPlaceIds
  };
  op.ignore({"mask_index_type"});
  const Value ids = input_of_rank(op, kIds, {2});
  const auto looked_up = [&](size_t table, Value indices) {
    return gather(input_of_rank(op, table, {2}), indices, 0);
  };
  const Value places = op.has_input(kPlaceIds) ? op.input(kPlaceIds) : iota(op.graph(), ids.dim(1));
  Value sum = looked_up(kWords, ids) + looked_up(kPlaces, places);
  if (op.has_input(kSegmentIds)) sum = sum + looked_up(kSegments, op.input(kSegmentIds));

  const Value mask = op.has_input(kMask) ? input_of_rank(op, kMask, {2})
                                         : broadcast_to(scalar_like(ids, 0), ids.shape());
  const Value normal = layer_norm(sum, {-1}, op.real("epsilon", kBertEpsilon));
  return {scale_and_shift(normal, op.input(kScale), op.input(kShift)),
          reduce(Reduction::sum, cast(is_above(mask, 0), DType::i32), {1}, KeepDims::no), sum};
}

constexpr Rule kMicrosoftLayerRules[] = {
    {"SimplifiedLayerNormalization",
     import_simplified_layer_norm},  // It is written with no domain.
    {"com.microsoft.BiasGelu", after_bias<Fn::gelu>},
    {"com.microsoft.EmbedLayerNormalization", import_embed_layer_norm},
    {"com.microsoft.FastGelu", after_bias<Fn::gelu_tanh>},
    {"com.microsoft.FusedMatMul", import_fused_matmul},
    {"com.microsoft.Gelu", [](OpReader& op) { return apply(Fn::gelu, op.input(0)); }},
    {"com.microsoft.QuickGelu", import_quick_gelu},
    {"com.microsoft.SkipLayerNormalization", import_skip_layer_norm<false>},
    {"com.microsoft.SkipSimplifiedLayerNormalization", import_skip_layer_norm<true>},
};

}  // namespace

std::span<const Rule> microsoft_layer_rules() { return kMicrosoftLayerRules; }

}  // namespace pippin::importer::onnx
