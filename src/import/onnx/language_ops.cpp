// The parts of language models, beside attention.

#include "import/activations.h"
#include "import/layers.h"
#include "import/onnx/loops.h"
#include "import/onnx/op_reader.h"
#include "ops/axes.h"
#include "ops/indexing.h"
#include "ops/ops.h"
#include "ops/ordering.h"

namespace pippin::importer::onnx {
namespace {

/// [batch, length, heads · size] as [batch, length, heads, size].
Value in_heads(Value x, int64_t heads) {
  check(x.rank() == 3, "expected [batch, length, features], but found {}", x.type());
  check(heads > 0, "expected a positive number of heads, but found {}", heads);
  return reshape(x, {x.dim(0), x.dim(1), heads, floor_div(x.dim(2), heads)});
}

/// Rotates each pair of neighbours among the first `width` elements of a row.
Value rotate_pairs(Value x, Value cos, Value sin, int64_t width) {
  const Value turned = narrow(x, -1, 0, width);
  const Value a = slice(turned, -1, 0, {}, 2);
  const Value b = slice(turned, -1, 1, {}, 2);
  const Value pairs =
      concat({unsqueeze(a * cos - b * sin, {-1}), unsqueeze(a * sin + b * cos, {-1})}, -1);
  const Value y = reshape(pairs, turned.shape());
  return x.dim(-1) == width ? y : concat({y, slice(x, -1, width, {})}, -1);
}

Value import_rotary_embedding(OpReader& op) {
  const Value input = op.input(0);
  const int64_t heads = op.integer("num_heads", 0);
  const bool has_heads = input.rank() == 4;
  const Value x = has_heads ? input : in_heads(input, heads);
  int64_t width = op.integer("rotary_embedding_dim", 0);
  if (width == 0) width = op.fixed(x.dim(-1));
  const auto angles = [&](size_t index) {
    const Value table = op.source(index).value;
    const Value rows =
        widen(op.has_input(3) ? gather_at(table, {op.input(3)}, Negative::refused) : table);
    check(rows.rank() == 3,
          "expected a cosine and a sine for each batch and position, but found {}", rows.type());
    op.graph().require({rows.dim(-1) * 2, Requirement::Relation::equal, width,
                        "the cosines and sines do not fit the rotated elements"});
    return unsqueeze(rows, {has_heads ? 1 : 2});
  };
  const Value cos = angles(1);
  const Value sin = angles(2);
  const Value y = op.flag("interleaved")
                      ? rotate_pairs(x, cos, sin, width)
                      : rope(x, concat({cos, cos}, -1), concat({sin, sin}, -1), width);
  return reshape(y, input.shape());
}

Value import_tensor_scatter(OpReader& op) {
  const Value cache = op.source(0).value;
  const Value update = op.source(1).value;
  const int axis = cache.axis(op.integer("axis", -2));
  const bool wraps =
      choose<bool>("mode", op.string("mode", "linear"), {{"linear", false}, {"circular", true}});
  const Value starts =
      op.has_input(2) ? reshape(op.input(2), {cache.dim(0), 1}) : dim_value(op.graph(), 0);
  Value places =
      broadcast_to(starts + iota(op.graph(), update.dim(axis)), {cache.dim(0), update.dim(axis)});
  if (wraps) places = apply(Fn::mod, places, dim_value(op.graph(), cache.dim(axis)));
  return scatter_at(cache, in_batches(cache, places, axis, 1), update, Update::replace,
                    Negative::refused);
}

Results import_causal_conv_with_state(OpReader& op) {
  const Value x = op.input(0);
  const Value weights = op.input(1);
  check(x.rank() == 3, "expected [batch, channels, length], but found {}", x.type());
  const Dim& length = x.dim(2);
  // A conv needs at least one window.
  const Sliding sliding{{1}, {op.integer("dilation", 1)}, {0}, {max(1 - length, 0)}};
  const Dim kept = sliding.extent(0, window_of(weights, x)[0]) - 1;
  const Shape state{x.dim(0), x.dim(1), kept};
  const Value all = concat(
      {op.has_input(3) ? reshape(op.input(3), state) : broadcast_to(scalar_like(x, 0), state), x},
      2);
  Value y = narrow(conv(all, weights, {sliding, op.fixed(x.dim(1))}), 2, 0, length);
  if (op.has_input(2)) y = y + per_channel(op.input(2), y);
  const bool is_gated = choose<bool>("activation", op.string("activation", "none"),
                                     {{"none", false}, {"silu", true}, {"swish", true}});
  return {is_gated ? apply(Fn::silu, y) : y, narrow(all, 2, length, kept)};
}

/// Each of `heads` states has a row for each key element, and is read by a group of queries.
Results import_linear_attention(OpReader& op) {
  enum Port : uint8_t { kQuery, kKey, kValue, kState, kDecay, kBeta };
  op.ignore({"chunk_size"});
  const std::string_view rule = op.string("update_rule", "gated_delta");
  const auto [decays, corrects] = choose<std::pair<bool, bool>>("update_rule", rule,
                                                                {{"linear", {false, false}},
                                                                 {"gated", {true, false}},
                                                                 {"delta", {false, true}},
                                                                 {"gated_delta", {true, true}}});
  check(decays == op.has_input(kDecay) && corrects == op.has_input(kBeta),
        "the inputs decay and beta do not fit the rule {}", rule);
  const int64_t query_heads = op.attribute("q_num_heads").integer();
  const int64_t key_heads = op.attribute("kv_num_heads").integer();
  const int64_t value_heads = op.integer("v_num_heads", 0);
  const int64_t heads = value_heads == 0 ? key_heads : value_heads;
  Value q = in_heads(op.input(kQuery), query_heads);
  Value k = in_heads(op.input(kKey), key_heads);
  const Value v = in_heads(op.input(kValue), heads);
  check(query_heads % key_heads == 0 && heads % key_heads == 0 &&
            (value_heads == 0 || query_heads == key_heads),
        "the numbers of heads do not fit together");

  const Dim& batch = v.dim(0);
  const Dim& length = v.dim(1);
  const Dim& size = k.dim(3);
  const auto for_each_state = [&](Value x, int64_t group) {
    const Value spread = reshape(x, {batch, length, key_heads, 1, group, size});
    return reshape(broadcast_to(spread, {batch, length, key_heads, heads / key_heads, group, size}),
                   {batch, length, heads, group, size});
  };
  double scale = op.real("scale", 0);
  if (scale == 0) std::tie(q, scale) = with_default_scale(q);
  std::vector<Value> inputs{for_each_state(q, query_heads / key_heads), for_each_state(k, 1),
                            unsqueeze(v, {3})};
  if (decays) inputs.push_back(unsqueeze(exp(in_heads(op.input(kDecay), heads)), {4}));
  if (corrects) inputs.push_back(unsqueeze(op.input(kBeta), {3, 4}));
  Objects sequences;
  for (const Value input : inputs) sequences.emplace_back(move_axis(input, 1, 0));

  const Shape shape{batch, heads, size, v.dim(3)};
  const Value first = op.has_input(kState) ? reshape(op.input(kState), shape)
                                           : broadcast_to(scalar_like(v, 0), shape);
  const Objects results =
      scan(op.scope(), {first}, sequences,
           [&, decays = decays, corrects = corrects](const Objects& carried, const Objects& token) {
             const Value key = token[kKey].tensor();
             Value state = carried[0].tensor();
             Value update = token[kValue].tensor();
             if (decays) state = state * token[kValue + 1].tensor();
             if (corrects) update = token.back().tensor() * (update - matmul(key, state));
             state = reshape(state + transpose(key) * update, shape);
             Turn turn{{state}, {matmul(token[kQuery].tensor(), state) * scale}};
             if (op.has_output(2)) turn.stacked.emplace_back(state);
             return turn;
           });

  const DataType state_type = op.type_of(op.has_input(kState) ? kState : kQuery);
  const Dim features = v.dim(3) * std::max(query_heads, heads);
  Results outputs{reshape(move_axis(results[1].tensor(), 0, 1), {batch, length, features}),
                  {results[0].tensor(), state_type}};
  if (op.has_output(2)) outputs.emplace_back(move_axis(results[2].tensor(), 0, 1), state_type);
  return outputs;
}

/// One product for each group, of the rows that chose it.
Value import_grouped_mat_mul(OpReader& op) {
  Scope& scope = op.scope();
  const Value x = op.input(0);
  const Value weights = op.source(1).value;
  check(x.rank() == 2 && weights.rank() == 3 && op.input(2).rank() == 2,
        "expected ranks 2, 3 and 2, but found {}, {} and {}", x.type(), weights.type(),
        op.input(2).type());
  const Dim choices = op.input(2).dim(1);
  const Dim& width = weights.dim(op.flag("transB") ? 1 : 2);
  const Value groups =
      flat_index({reshape(op.input(2), {x.dim(0) * choices})}, {weights.dim(0)}, Negative::refused);
  const std::string_view kept_groups = scope.keep(groups);
  const Value zeros = broadcast_to(scalar_like(x, 0), {groups.dim(0), width});

  Value y =
      repeat(scope, {dim_value(op.graph(), weights.dim(0))}, {zeros},
             [&](Value group, const Objects& carried) {
               const Value chose_it =
                   apply(Fn::equal, op.translation().lookup(kept_groups).value, group);
               const Value places = squeeze(
                   argwhere(chose_it, op.translation().sizes(count_true(chose_it))[0]), {1});
               const Value rows = gather(op.input(0), places / dim_value(op.graph(), choices), 0);
               const Value own = widen(squeeze(
                   narrow(op.source(1).value, 0, op.translation().sizes(group)[0], 1), {0}));
               return Turn{{scatter(carried[0].tensor(), places,
                                    matmul(rows, op.flag("transB") ? transpose(own) : own), 0)}};
             })[0]
          .tensor();
  if (op.has_input(3)) y = y + gather(reshape(op.input(3), {weights.dim(0), width}), groups, 0);
  return reshape(y, {x.dim(0), choices, width});
}

/// How often each of `grams` [count, length] occurs in each row of `x`, with up to `skips` tokens
/// between its own.
Value count_grams(Value x, Value grams, int64_t skips) {
  Graph& graph = x.graph();
  const Dim& tokens = x.dim(1);
  const Value gaps = unsqueeze(iota(graph, min(skips, tokens) + 1) + 1, {1, 2});
  const Value places = unsqueeze(iota(graph, tokens), {1}) + gaps * iota(graph, grams.dim(1));
  const Value last = dim_value(graph, tokens - 1);
  const Value found =
      apply(Fn::logical_and, unsqueeze(apply(Fn::less_equal, places, last), {2}),
            apply(Fn::equal, unsqueeze(gather(x, minimum(places, last), 1), {3}), grams));
  return reduce(Reduction::sum, reduce(Reduction::min, cast(found, DType::f32), {4}, KeepDims::no),
                {1, 2}, KeepDims::no);
}

Value import_tf_idf_vectorizer(OpReader& op) {
  const Value input = cast(op.input(0), DType::i64);
  check(input.rank() == 1 || input.rank() == 2, "expected rank 1 or 2, but found {}", input.type());
  check(!op.has("pool_strings"), "strings are not supported");
  const auto constant = [&](DType dtype, const auto& list) {
    return op.graph().constant(tensor_of(dtype, {std::ssize(list)}, list));
  };
  const Value x = input.rank() == 1 ? unsqueeze(input, {0}) : input;
  const Value pool = constant(DType::i64, op.attribute("pool_int64s").integers());
  const AxisList columns = op.attribute("ngram_indexes").integers();
  AxisList starts = op.attribute("ngram_counts").integers();
  starts.push_back(pool.dim(0).value());
  check(!columns.empty() && std::ranges::min(columns) >= 0, "expected ngram_indexes to be places");
  const int64_t shortest = op.attribute("min_gram_length").integer();
  const int64_t longest = op.attribute("max_gram_length").integer();
  const int64_t skips = op.attribute("max_skip_count").integer();

  const Value places = constant(DType::i64, columns);
  Value counts = broadcast_to(scalar(op.graph(), DType::f32, 0),
                              {x.dim(0), Dim(std::ranges::max(columns)) + 1});
  Dim seen = 0;
  for (int64_t length = 1; length < std::ssize(starts); ++length) {
    const Value grams =
        reshape(narrow(pool, 0, starts[length - 1], Dim(starts[length]) - starts[length - 1]),
                {-1, length});
    const Value own = narrow(places, 0, std::exchange(seen, seen + grams.dim(0)), grams.dim(0));
    if (length < shortest || length > longest) continue;
    counts = scatter(counts, own, count_grams(x, grams, length == 1 ? 0 : skips), 1, Update::add);
  }
  const auto [is_counted, is_weighted] = choose<std::pair<bool, bool>>(
      "mode", op.attribute("mode").string(),
      {{"TF", {true, false}}, {"IDF", {false, true}}, {"TFIDF", {true, true}}});
  if (!is_counted) counts = minimum(counts, scalar_like(counts, 1));
  op.ignore({"weights"});
  if (is_weighted && op.has("weights"))
    counts = counts * constant(DType::f32, op.attribute("weights").reals());
  return input.rank() == 1 ? squeeze(counts, {0}) : counts;
}

constexpr Rule kLanguageRules[] = {
    {"CausalConvWithState", import_causal_conv_with_state},
    {"GroupedMatMul", import_grouped_mat_mul},
    {"LinearAttention", import_linear_attention},
    {"RotaryEmbedding", import_rotary_embedding},
    {"TensorScatter", import_tensor_scatter},
    {"TfIdfVectorizer", import_tf_idf_vectorizer},
};

}  // namespace

std::span<const Rule> language_rules() { return kLanguageRules; }

}  // namespace pippin::importer::onnx
