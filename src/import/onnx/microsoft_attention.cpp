// Three kinds of attention, and rotary position encoding.

#include "import/activations.h"
#include "import/layers.h"
#include "import/onnx/microsoft.h"
#include "ops/append.h"
#include "ops/indexing.h"
#include "ops/ops.h"

namespace pippin::importer::onnx {
namespace {

/// [batch, length, heads · size] as [batch, length, heads, size].
Value by_head(Value x, const Dim& heads) {
  return reshape(x, {x.dim(0), x.dim(1), heads, floor_div(x.dim(2), heads)});
}

/// Between [batch, length, heads, size] and [batch, heads, length, size].
Value swap_heads(Value x) { return transpose(x, {0, 2, 1, 3}); }

Value split_heads(Value x, const Dim& heads) { return swap_heads(by_head(x, heads)); }

Value join_heads(Value x) {
  return reshape(swap_heads(x), {x.dim(0), x.dim(2), x.dim(1) * x.dim(3)});
}

/// A scale of zero stands for the default.
std::pair<Value, double> scaled_queries(OpReader& op, Value q) {
  const double scale = op.real("scale", 0);
  return scale == 0 ? with_default_scale(q) : std::pair{q, scale};
}

/// Either may be null.
Value sum_of(Value a, Value b) { return a && b ? a + b : a ? a : b; }

/// Which keys a mask keeps, as [batch, 1, queries or 1, keys]. A list holds where each sequence
/// ends, and then perhaps where each starts.
Value kept_keys(Value mask, const Dim& batch, const Dim& keys) {
  if (mask.rank() > 1)
    return unsqueeze(is_above(mask, 0), mask.rank() == 2 ? AxisList{1, 2} : AxisList{1});
  const Dim missing = 2 * batch - mask.dim(0);
  mask.graph().require(
      {missing * (missing - batch), Requirement::Relation::equal, 0,
       text("expected one or two positions a sequence, but found {}", mask.type())});
  const Value list = pad(cast(mask, DType::i64), 0, 0, missing, dim_value(mask.graph(), 0));
  const std::vector<Value> bounds = split(unsqueeze(list, {1, 2, 3}), 0, {batch, batch});
  const Value key = iota(mask.graph(), keys);
  return apply(Fn::logical_and, apply(Fn::less, key, bounds[0]),
               apply(Fn::less_equal, bounds[1], key));
}

/// What Attention and MultiHeadAttention share. The first `past` keys precede the first query.
Value attend(OpReader& op, Value q, Value k, Value v, const Dim& past, size_t mask, size_t added) {
  Graph& graph = op.graph();
  Value bias = op.optional_input(added);
  const double masked = op.real("mask_filter_value", -10000);
  if (op.has_input(mask)) {
    const Value kept = kept_keys(input_of_rank(op, mask, {1, 2, 3}), q.dim(0), k.dim(2));
    bias = sum_of(bias, select(kept, scalar_like(q, 0), scalar_like(q, masked)));
  }
  if (op.flag("unidirectional")) {
    const Value query = unsqueeze(iota(graph, q.dim(2)), {1}) + dim_value(graph, past);
    bias =
        sum_of(bias, mask_as_bias(apply(Fn::less_equal, iota(graph, k.dim(2)), query), q.dtype()));
  }
  const auto [queries, scale] = scaled_queries(op, q);
  return join_heads(attention(queries, k, v, bias, scale));
}

/// It has its own projection, and a past that stacks the keys and the values.
Results import_packed_attention(OpReader& op) {
  enum : uint8_t { kInput, kWeights, kBias, kMask, kPast, kAdded };
  expect_default(op, "do_rotary");
  expect_default(op, "past_present_share_buffer");
  op.ignore({"rotary_embedding_dim"});
  const int64_t heads = positive_attribute(op, "num_heads");
  const Value product = matmul(input_of_rank(op, kInput, {3}), input_of_rank(op, kWeights, {2}));
  const Value packed = scale_and_shift(product, {}, op.optional_input(kBias));
  const std::vector<Dim> widths = op.has("qkv_hidden_sizes")
                                      ? shape_of(op.attribute("qkv_hidden_sizes").integers())
                                      : Shape(3, floor_div(packed.dim(2), 3));
  check_length("qkv_hidden_sizes", widths.size(), 3);
  std::vector<Value> parts = split(packed, 2, widths);
  for (Value& part : parts) part = split_heads(part, heads);

  Dim past_length = 0;
  if (op.has_input(kPast)) {
    const std::vector<Value> past = split(input_of_rank(op, kPast, {5}), 0, {1, 1});
    past_length = past[0].dim(3);
    for (const int i : {0, 1}) parts[i + 1] = concat({squeeze(past[i], {0}), parts[i + 1]}, 2);
  }
  Results results{attend(op, parts[0], parts[1], parts[2], past_length, kMask, kAdded)};
  if (op.has_output(1)) {
    results.emplace_back(concat({unsqueeze(parts[1], {0}), unsqueeze(parts[2], {0})}, 0));
  }
  return results;
}

/// Keys and values of rank 4 are split into heads already, and have had their bias.
Results import_multi_head_attention(OpReader& op) {
  enum : uint8_t { kQuery, kKey, kValue, kBias, kMask, kAdded, kPastKey, kPastValue };
  const int64_t heads = positive_attribute(op, "num_heads");
  const Dim width = input_of_rank(op, kQuery, {3}).dim(2);
  const auto read = [&](int port) {
    const Value x = input_of_rank(op, port, {3, 4});
    if (x.rank() == 4) return x;
    if (!op.has_input(kBias)) return split_heads(x, heads);
    return split_heads(x + narrow(input_of_rank(op, kBias, {1}), 0, width * port, x.dim(2)), heads);
  };
  const auto after_past = [&](int past, int port) {
    return op.has_input(past) ? concat({op.input(past), read(port)}, 2) : read(port);
  };
  const Value k = after_past(kPastKey, kKey);
  const Value v = after_past(kPastValue, kValue);
  const Dim past = op.has_input(kPastKey) ? op.input(kPastKey).dim(2) : 0;
  return {attend(op, read(kQuery), k, v, past, kMask, kAdded), k, v};
}

/// The angles of some positions, for as many pairs of elements as the tables have columns.
class Rotation {
 public:
  /// `positions` is [batch or 1, length]. The table of sines is the input after the cosines'.
  Rotation(OpReader& op, size_t cosines, Value positions, bool is_interleaved)
      : is_interleaved_(is_interleaved) {
    const Value rows = unsqueeze(positions, {2});
    cos_ = gather_at(input_of_rank(op, cosines, {2}), {rows}, Negative::refused);
    sin_ = gather_at(input_of_rank(op, cosines + 1, {2}), {rows}, Negative::refused);
  }

  int64_t width() const { return checked_mul(2, cos_.dim(3).value()); }

  /// Turns [batch, length, heads, size].
  Value operator()(Value x) const {
    if (!is_interleaved_) return rope(x, concat({cos_, cos_}, 3), concat({sin_, sin_}, 3), width());
    const Value a = slice(x, 3, 0, width(), 2);
    const Value b = slice(x, 3, 1, width(), 2);
    const Value pairs =
        concat({unsqueeze(a * cos_ - b * sin_, {4}), unsqueeze(b * cos_ + a * sin_, {4})}, 4);
    const Value turned = reshape(pairs, {x.dim(0), x.dim(1), x.dim(2), width()});
    return x.dim(3) == width() ? turned : concat({turned, slice(x, 3, width(), {})}, 3);
  }

 private:
  Value cos_;
  Value sin_;
  bool is_interleaved_;
};

/// [1, length] positions, which start at the only element of `first`.
Value positions_from(Value first, const Dim& length) {
  return reshape(cast(first, DType::i64), {1, 1}) + iota(first.graph(), length);
}

Value import_microsoft_rotary(OpReader& op) {
  op.ignore({"scale", "is_packed_batching"});  // Neither changes ONNX Runtime's result.
  const Value x = input_of_rank(op, 0, {3, 4});
  const Value given = input_of_rank(op, 1, {0, 1, 2});
  const Rotation rotation(op, 2, given.rank() == 2 ? given : positions_from(given, x.dim(-2)),
                          op.flag("interleaved"));
  const int64_t stated = op.integer("rotary_embedding_dim", 0);
  check(stated == 0 || stated == rotation.width(),
        "rotary_embedding_dim is {}, but the tables turn {} elements", stated, rotation.width());
  const int64_t heads = op.integer("num_heads", 0);
  if (x.rank() == 4) return swap_heads(rotation(swap_heads(x)));
  const Value turned =
      rotation(by_head(x, heads > 0 ? heads : floor_div(x.dim(2), rotation.width())));
  return reshape(turned, x.shape());
}

/// GroupQueryAttention. Its past may be just long enough, or a buffer with room to spare that the
/// present then shares. Shorter sequences of a batch are padded on the right.
class GroupQuery {
 public:
  explicit GroupQuery(OpReader& op)
      : op_(op),
        heads_(positive_attribute(op, "num_heads")),
        groups_(positive_attribute(op, "kv_num_heads")),
        length_(input_of_rank(op, kQuery, {3}).dim(1)),
        total_(op.translation().sizes(reshape(op.input(kTotal), {1}))[0]) {
    check(heads_ % groups_ == 0, "kv_num_heads does not divide num_heads");
    for (const auto* name : {"qk_output", "sliding_window_cache", "kv_cache_bit_width"}) {
      expect_default(op, name);
    }
    expect_default(op, "causal", 1);
    for (const auto* name : {"k_quant_type", "v_quant_type"}) {
      check(op.string(name, "NONE") == "NONE", "a quantised cache is not supported");
    }
    // A padded prompt ends before its last query.
    const Value ends =
        flat_index({reshape(op.input(kLastKeys), {-1})}, {total_}, Negative::refused) + 1;
    starts_ = relu(ends - dim_value(op.graph(), length_));
    positions_ = unsqueeze(starts_, {1}) + iota(op.graph(), length_);
  }

  Results results() {
    std::vector<Value> parts = projections();
    const bool is_interleaved = op_.flag("rotary_interleaved");
    if (op_.flag("do_rotary")) {
      const Rotation rotation(op_, kCosines, rotary_positions(), is_interleaved);
      for (const int i : {0, 1}) parts[i] = rotation(parts[i]);
    }
    const Value keys = present(kPastKey, parts[1]);
    const Value values = present(kPastValue, parts[2]);
    const auto in_use = [&](Value cache) { return widen(narrow(cache, 2, 0, total_)); };
    return {join_heads(attend(swap_heads(parts[0]), in_use(keys), in_use(values))), keys, values};
  }

 private:
  enum Port : uint8_t {
    kQuery,
    kKey,
    kValue,
    kPastKey,
    kPastValue,
    kLastKeys,
    kTotal,
    kCosines,
    kSines,
    kPositions,
    kAdded,
    kSinks,
  };

  /// The queries, keys and values, as [batch, length, heads, size]. The first input may hold all.
  std::vector<Value> projections() {
    if (!op_.has_input(kKey)) {
      const Shape counts{heads_, groups_, groups_};
      return split(by_head(op_.input(kQuery), counts[0] + 2 * counts[1]), 2, counts);
    }
    return {by_head(op_.input(kQuery), heads_), by_head(input_of_rank(op_, kKey, {3}), groups_),
            by_head(input_of_rank(op_, kValue, {3}), groups_)};
  }

  /// Of the positions that are given for a prompt with no past, only the first counts.
  Value rotary_positions() {
    if (!op_.has_input(kPositions)) return positions_;
    const Value given = cast(input_of_rank(op_, kPositions, {2}), DType::i64);
    const Value has_past = is_above(dim_value(op_.graph(), total_ - length_), 0);
    return select(has_past, given,
                  positions_from(narrow(narrow(given, 0, 0, 1), 1, 0, 1), length_));
  }

  /// The cache stays in its declared type, so that it is never converted whole.
  Value present(Port port, Value latest) {
    const DType dtype = op_.source(kQuery).declared;
    const Value rows = cast(swap_heads(latest), dtype);
    const Value past =
        op_.has_input(port) ? cast(op_.source(port).value, dtype) : narrow(rows, 2, 0, 0);
    return append(past, rows, starts_, total_);
  }

  /// [batch, heads or 1, ...] as [batch, groups, heads in a group, ...], to which a group's keys
  /// and values broadcast.
  Value grouped(Value x) const {
    const Dim groups = min(x.dim(1), groups_);
    return reshape(x, {x.dim(0), groups, floor_div(x.dim(1), groups), x.dim(2), x.dim(3)});
  }

  Value bias(DType dtype) {
    const Value age = unsqueeze(positions_, {1, 3}) - iota(op_.graph(), total_);
    Value visible = is_above(age, -1);
    if (const int64_t window = op_.integer("local_window_size", -1); window > 0) {
      visible =
          apply(Fn::logical_and, visible, apply(Fn::less, age, dim_value(op_.graph(), window)));
    }
    const Value mask = mask_as_bias(visible, dtype);
    if (!op_.has_input(kAdded)) return grouped(mask);
    return grouped(mask + narrow(input_of_rank(op_, kAdded, {4}), 3, 0, total_));
  }

  /// A score for each head that takes its share of the softmax, and has no value. It may be null.
  Value sinks(Value q) {
    const bool is_smooth = op_.integer("smooth_softmax", 0) == 1;
    if (!op_.has_input(kSinks)) return is_smooth ? scalar_like(q, 0) : Value();
    return grouped(reshape(op_.input(kSinks), {1, heads_, 1, 1}));
  }

  Value attend(Value queries, Value keys, Value values) {
    const auto [q, scale] = scaled_queries(op_, grouped(queries));
    const Value k = unsqueeze(keys, {2});
    const Value v = unsqueeze(values, {2});
    const Value added = bias(q.dtype());
    const Value sink = sinks(q);
    const double cap = op_.real("softcap", 0);
    if (cap <= 0 && !sink) return reshape(attention(q, k, v, added, scale), queries.shape());

    const Value raw = matmul(q, transpose(k)) * scale;
    Value scores = (cap > 0 ? tanh(raw / cap) * cap : raw) + added;
    Shape column = scores.shape();
    column.back() = 1;
    if (sink) scores = concat({scores, broadcast_to(sink, column)}, -1);
    return reshape(matmul(narrow(softmax(scores, -1), -1, 0, total_), v), queries.shape());
  }

  OpReader& op_;
  int64_t heads_;
  int64_t groups_;
  Dim length_;       // Of the new tokens.
  Dim total_;        // Of the longest sequence, with its past.
  Value starts_;     // [batch]: the position of each sequence's first new token.
  Value positions_;  // [batch, length]
};

constexpr Rule kMicrosoftAttentionRules[] = {
    {"com.microsoft.Attention", import_packed_attention},
    {"com.microsoft.GroupQueryAttention", [](OpReader& op) { return GroupQuery(op).results(); }},
    {"com.microsoft.MultiHeadAttention", import_multi_head_attention},
    {"com.microsoft.RotaryEmbedding", import_microsoft_rotary},
};

}  // namespace

std::span<const Rule> microsoft_attention_rules() { return kMicrosoftAttentionRules; }

}  // namespace pippin::importer::onnx
