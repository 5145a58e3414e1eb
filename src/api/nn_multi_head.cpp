// Multi-head attention of traced arrays. Meanwhile the heads are [batch, groups, heads in a group],
// so that a group's keys and values broadcast to its heads and are not copied.

#include "api/dropout.h"
#include "api/promotion.h"
#include "ops/ops.h"
#include "pippin/nn.h"

namespace pippin::nn {
namespace {

int64_t rows_of(const Projection& projection) {
  check(projection.weight.rank() == 2, "expected each projection's weight to be a matrix");
  return static_cast<int64_t>(projection.weight.size(0));
}

struct Heads {
  Heads(int64_t count, const MultiHeadWeights& weights) : count(count) {
    const auto share = [](const Projection& projection, int64_t parts, std::string_view what) {
      const int64_t rows = rows_of(projection);
      check(rows > 0 && parts > 0 && rows % parts == 0, "{} {} do not divide a projection to {}",
            parts, what, rows);
      return rows / parts;
    };
    width = share(weights.query, count, "heads");
    groups = share(weights.key, width, "elements for each head");
    value_width = share(weights.value, groups, "heads");
    check(count % groups == 0, "the keys' {} heads do not divide the queries' {}", groups, count);
  }

  /// [positions, batch, heads · size] to [batch, groups, members, positions, size].
  Value apart(Value x, int64_t members, int64_t size) const {
    return transpose(reshape(x, {x.dim(0), x.dim(1), groups, members, size}), {1, 2, 3, 0, 4});
  }

  int64_t count;
  int64_t width;
  int64_t groups;
  int64_t value_width;
};

Value projected(std::string_view name, Value x, const Projection& projection, DType dtype) {
  const Dim rows = rows_of(projection);
  const Value weight =
      shaped(text("the {}'s weight", name), value_as(projection.weight, dtype), {rows, x.dim(-1)});
  const Value y = matmul(x, transpose(weight));
  if (!projection.bias) return y;
  return y + shaped(text("the {}'s bias", name), value_as(*projection.bias, dtype), {rows});
}

/// Appends the positions that every query sees to the keys or the values.
Value extended(Value x, const std::optional<Array>& learned, bool adds_zeros, DType dtype) {
  if (learned) {
    const Value row =
        within("bias_k or bias_v", [&] { return reshape(value_as(*learned, dtype), {x.dim(2)}); });
    x = concat({x, broadcast_to(row, {1, x.dim(1), x.dim(2)})}, 0);
  }
  return pad(x, 0, 0, adds_zeros ? 1 : 0, scalar_like(x, 0));
}

/// What the masks add to the scores of the given keys, if anything.
Value score_bias(const MultiHeadOptions& options, Value q, const Dim& keys, bool is_batched) {
  const auto as_bias = [&](Value mask) {
    if (mask.dtype() != DType::boolean) return cast(mask, q.dtype());
    return select(mask, scalar_like(q, -HUGE_VAL), scalar_like(q, 0));
  };
  const Dim& batch = q.dim(0);
  const Dim& queries = q.dim(3);
  Value bias;
  if (options.attn_mask) {
    const Value mask = Trace::current().value_of(*options.attn_mask);
    bias = as_bias(mask.rank() != 3 ? shaped("attn_mask", mask, {queries, keys})
                                    : reshape(shaped("attn_mask", mask,
                                                     {batch * q.dim(1) * q.dim(2), queries, keys}),
                                              {batch, q.dim(1), q.dim(2), queries, keys}));
  } else if (options.is_causal) {
    bias =
        as_bias(apply(Fn::less, unsqueeze(iota(q.graph(), queries), {1}), iota(q.graph(), keys)));
  }
  if (!options.key_padding_mask) return bias;
  const Value mask =
      shaped("key_padding_mask", Trace::current().value_of(*options.key_padding_mask),
             is_batched ? Shape{batch, keys} : Shape{keys});
  const Value padding = as_bias(reshape(mask, {batch, 1, 1, 1, keys}));
  return bias ? bias + padding : padding;
}

}  // namespace

Attended multi_head_attention(const Array& query, const Array& key, const Array& value,
                              int64_t num_heads, const MultiHeadWeights& weights,
                              const MultiHeadOptions& options) {
  const std::vector<Array> operands =
      present({query, key, value, weights.query.weight, weights.key.weight, weights.value.weight,
               weights.output.weight, weights.query.bias, weights.key.bias, weights.value.bias,
               weights.output.bias, weights.bias_k, weights.bias_v});
  std::optional<Array> attention_weights;
  const Array output = record("multi_head_attention", operands, [&] {
    const bool is_batched = query.rank() == 3;
    check((is_batched || query.rank() == 2) && key.rank() == query.rank() &&
              value.rank() == query.rank(),
          "expected the query, the key and the value to have 2 axes each, or 3");
    check(weights.bias_k.has_value() == weights.bias_v.has_value(),
          "bias_k and bias_v go together");
    const DType dtype = floating(promoted(operands));
    const auto batched = [&](const Array& x) {
      return is_batched ? value_as(x, dtype) : unsqueeze(value_as(x, dtype), {1});
    };
    const Heads heads(num_heads, weights);
    const Value queries = projected("query", batched(query), weights.query, dtype);
    const Dim& batch = queries.dim(1);
    const Dim keys = batched(key).dim(0);
    const auto memory = [&](std::string_view name, const Array& x, const Projection& projection,
                            const std::optional<Array>& learned, int64_t size) {
      const Value given =
          shaped(text("the {}", name), batched(x), {keys, batch, batched(x).dim(2)});
      const Value all = extended(projected(name, given, projection, dtype), learned,
                                 options.add_zero_attn, dtype);
      return heads.apart(all, 1, size);
    };
    const Value q = heads.apart(queries, heads.count / heads.groups, heads.width);
    const Value k = memory("key", key, weights.key, weights.bias_k, heads.width);
    const Value v = memory("value", value, weights.value, weights.bias_v, heads.value_width);
    Value bias = score_bias(options, q, keys, is_batched);
    if (bias) bias = pad(bias, -1, 0, k.dim(3) - keys, scalar_like(q, 0));

    const double scale = 1 / std::sqrt(heads.width);
    Value attended;
    if (options.need_weights || (options.dropout && drops(*options.dropout))) {
      const Value scores = matmul(q, transpose(k)) * scale;
      Value shares = pippin::softmax(bias ? scores + bias : scores, -1);
      if (options.dropout) shares = dropped(shares, *options.dropout);
      attended = matmul(shares, v);
      Value each = reshape(shares, {batch, heads.count, q.dim(3), k.dim(3)});
      if (options.average_attn_weights) each = mean(each, {1}, KeepDims::no);
      if (options.need_weights)
        attention_weights = rounded(is_batched ? each : squeeze(each, {0}), dtype);
    } else {
      attended = attention(q, k, v, bias, scale);
    }
    const Value joined = reshape(transpose(attended, {3, 0, 1, 2, 4}),
                                 {q.dim(3), batch, Dim(heads.count) * heads.value_width});
    const Value y = projected("output", joined, weights.output, dtype);
    return rounded(is_batched ? y : squeeze(y, {1}), dtype);
  });
  return {output, attention_weights};
}

}  // namespace pippin::nn
