// Attention, with its caches, masks and grouped heads.

#include "import/activations.h"
#include "import/layers.h"
#include "import/onnx/op_reader.h"
#include "ops/ops.h"

namespace pippin::importer::onnx {
namespace {

enum Port : uint8_t { kQuery, kKey, kValue, kMask, kPastKey, kPastValue, kValidLengths };

/// An input as [batch, heads, length, size]. One of rank 3 has its heads side by side.
Value read_heads(OpReader& op, Port port, std::string_view count_attribute) {
  const Value x = op.input(port);
  check(x.rank() == 3 || x.rank() == 4, "expected rank 3 or 4, but found {}", x.type());
  op.ignore({count_attribute});
  if (x.rank() == 4) return x;
  const int64_t heads = op.attribute(count_attribute).integer();
  check(heads > 0, "expected {} to be positive, but found {}", count_attribute, heads);
  return transpose(reshape(x, {x.dim(0), x.dim(1), heads, floor_div(x.dim(2), heads)}),
                   {0, 2, 1, 3});
}

Value after_past(OpReader& op, Port past, Value x) {
  return op.has_input(past) ? concat({op.input(past), x}, 2) : x;
}

/// Which keys each query may see, going by their positions alone. Null if all.
Value visible_keys(OpReader& op, const Dim& queries, const Dim& keys) {
  Graph& graph = op.graph();
  Value visible;
  const auto require = [&](Fn relation, Value a, Value b) {
    const Value holds = apply(relation, a, b);
    visible = visible ? apply(Fn::logical_and, visible, holds) : holds;
  };

  const Value key = iota(graph, keys);
  Value first_query = dim_value(graph, op.has_input(kPastKey) ? op.input(kPastKey).dim(2) : 0);
  if (op.has_input(kValidLengths)) {
    const Value lengths = unsqueeze(op.input(kValidLengths), {1, 2, 3});
    first_query = lengths - dim_value(graph, queries);
    require(Fn::less, key, lengths);
  }
  const Value query = unsqueeze(iota(graph, queries), {1}) + first_query;
  if (op.flag("is_causal")) require(Fn::less_equal, key, query);
  if (const int64_t left = op.integer("left_window_size", -1); left >= 0) {
    require(Fn::less_equal, query - key, dim_value(graph, left));
  }
  if (const int64_t right = op.integer("right_window_size", -1); right >= 0) {
    require(Fn::less_equal, key - query, dim_value(graph, right));
  }
  return visible;
}

/// Everything that is added to the scores. Null if nothing is.
Value read_bias(OpReader& op, Value q, const Dim& keys) {
  const Value hidden = scalar_like(q, -INFINITY);
  Value bias = op.optional_input(kMask);
  if (bias) {
    bias = mask_as_bias(bias.rank() == 0 ? broadcast_to(bias, {keys}) : bias, q.dtype());
    // Since opset 24, a mask that is too short hides the keys beyond it.
    if (op.opset() >= 24) bias = pad(bias, -1, 0, keys - bias.dim(-1), hidden);
  }
  const Value visible = visible_keys(op, q.dim(2), keys);
  return visible ? select(visible, bias ? bias : scalar_like(q, 0), hidden) : bias;
}

/// [batch, heads, ...] as [batch, groups, heads in a group, ...], so that the keys and values of a
/// group broadcast to its heads and are not copied. An axis of one head stays one.
Value in_groups(Value x, const Dim& groups) {
  Shape shape = x.shape();
  shape.insert(shape.begin(), 4 - std::min(x.rank(), 4), 1);
  const Dim heads = shape[1];
  shape[1] = min(heads, groups);
  shape.insert(shape.begin() + 2, floor_div(heads, shape[1]));
  return reshape(x, shape);
}

Value ungrouped(Value x) {
  return x.rank() == 4 ? x : reshape(x, {x.dim(0), x.dim(1) * x.dim(2), x.dim(3), x.dim(4)});
}

/// A query that sees no key gives zeros, where a softmax gives NaN.
Value zero_blind_rows(Value x, Value bias) {
  if (!bias) return x;
  const Value best = reduce(Reduction::max, bias, {-1}, KeepDims::yes);
  return select(apply(Fn::equal, best, scalar_like(best, -INFINITY)), scalar_like(x, 0), x);
}

struct Attended {
  Value y;
  Value scores;  ///< At the stage that `qk_matmul_output_mode` picks, if the model asks for them.
};

Attended attend(OpReader& op, Value q, Value k, Value v, Value bias) {
  double scale = op.real("scale", 1);
  if (!op.has("scale")) std::tie(q, scale) = with_default_scale(q);
  const double cap = op.real("softcap", 0);
  const int64_t mode = op.integer("qk_matmul_output_mode", 0);
  check(mode >= 0 && mode <= 3, "expected qk_matmul_output_mode from 0 to 3, but found {}", mode);
  if (cap <= 0 && !op.has_output(3))
    return {zero_blind_rows(attention(q, k, v, bias, scale), bias)};

  const Value raw = matmul(q, transpose(k)) * scale;
  const Value capped = cap > 0 ? tanh(raw / cap) * cap : raw;
  const Value biased = bias ? capped + bias : capped;
  const Value weights = zero_blind_rows(softmax(biased, -1), bias);
  return {matmul(weights, v), std::array{raw, capped, biased, weights}[mode]};
}

Results import_attention(OpReader& op) {
  const Value query = read_heads(op, kQuery, "q_num_heads");
  const Value keys = after_past(op, kPastKey, read_heads(op, kKey, "kv_num_heads"));
  const Value values = after_past(op, kPastValue, read_heads(op, kValue, "kv_num_heads"));

  // A narrower softmax_precision than f32 is a permission, and is not taken up.
  const bool wants_f64 = element_type(op.integer("softmax_precision", 1)).dtype() == DType::f64;
  const DType dtype = wants_f64 ? DType::f64 : query.dtype();
  const auto prepared = [&](Value x) {
    const bool is_grouped = query.dim(1) != keys.dim(1);
    return x ? cast(is_grouped ? in_groups(x, keys.dim(1)) : x, dtype) : x;
  };
  const auto restored = [&](Value x) { return cast(ungrouped(x), query.dtype()); };
  const Value bias = prepared(read_bias(op, query, keys.dim(2)));
  const Attended attended = attend(op, prepared(query), prepared(keys), prepared(values), bias);

  Value y = restored(attended.y);
  if (op.source(kQuery).value.rank() == 3) {
    y = reshape(transpose(y, {0, 2, 1, 3}), {y.dim(0), y.dim(2), y.dim(1) * y.dim(3)});
  }
  Results results{y, keys, {values, op.source(kValue).declared}};
  if (attended.scores) results.emplace_back(restored(attended.scores));
  return results;
}

constexpr Rule kAttentionRules[] = {
    {"Attention", import_attention},
};

}  // namespace

std::span<const Rule> attention_rules() { return kAttentionRules; }

}  // namespace pippin::importer::onnx
