// The ops of mixtures of experts and of gated delta nets.

#include <cmath>

#include "tools/ops/case_builders.h"

namespace pippin::cases {
namespace {

/// Each token's experts are the first few of a shuffle of them all.
Ref chosen_experts(CaseGraph& graph, int64_t experts, int64_t used, int64_t tokens) {
  check(used <= experts, "there are not {} different experts among {}", used, experts);
  const Ref all =
      graph.leaf(i32(), {experts, tokens, 1, 1}, rows_below(experts, Fill::Kind::distinct_indices));
  return graph.view(all, {used, tokens, 1, 1});
}

/// With `b=1`, a token has one row for all of its experts.
void mul_mat_id(CaseGraph& graph, Parameters& given) {
  const int64_t depth = given.integer("k");
  const Ref matrices =
      graph.leaf(given.type("type_a"), {depth, given.integer("m"), given.integer("n_mats"), 1});
  const Ref ids =
      chosen_experts(graph, matrices->ne[2], given.integer("n_used"), given.integer("n"));
  const Ref rows =
      graph.leaf(given.type("type_b"), {depth, given.flag("b") ? 1 : ids->ne[0], ids->ne[1], 1});
  graph.node(f32(), {matrices->ne[1], ids->ne[0], ids->ne[1], 1}, {matrices, rows, ids});
  graph.weights = matrices;
  graph.agreement = Agreement::overall;
}

void add_id(CaseGraph& graph, Parameters& given) {
  const Ref terms =
      graph.leaf(given.type("type_b"), {given.integer("n_embd"), given.integer("n_experts"), 1, 1});
  const Ref ids = chosen_experts(graph, terms->ne[1], given.integer("n_experts_used"),
                                 given.integer("n_token"));
  const Ref x = graph.leaf(given.type("type_a"), {terms->ne[0], ids->ne[0], ids->ne[1], 1});
  graph.node(*x->type, x->ne, {x, terms, ids});
  graph.weights = terms;
}

void argsort(CaseGraph& graph, Parameters& given) {
  const Ref x = graph.leaf(given.type("type"), given.list("ne"));
  graph.node(i32(), x->ne, {x}, {given.flag("order") ? 1 : 0});
  graph.agreement = Agreement::exact;
}

void top_k(CaseGraph& graph, Parameters& given) {
  const PerAxis ne = given.list("ne");
  const int64_t count = given.integer("k");
  check(count <= ne[0], "k is {}, but a row has only {} elements", count, ne[0]);
  const Fill fill = given.flag("ties") ? rows_below(ceil_div(ne[0], 4)) : Fill{};
  graph.node(i32(), {count, ne[1], ne[2], ne[3]}, {graph.leaf(given.type("type"), ne, fill)});
  graph.agreement = Agreement::exact;
}

/// `slice=1` takes every other matrix, and drops the first place of the outermost axis.
void sum_rows(CaseGraph& graph, Parameters& given) {
  const PerAxis ne = given.list("ne");
  Ref x = graph.leaf(given.type("type"), ne);
  if (given.flag("slice")) {
    x = graph.view(x, {ne[0], ne[1], ne[2] / 2, ne[3] - 1}, x->nb[3]);
    graph.tensors.back().nb[2] *= 2;
  }
  if (given.flag("permute")) x = graph.permute(x, {0, 2, 3, 1});
  graph.node(*x->type, {1, x->ne[1], x->ne[2], x->ne[3]}, {x});
  graph.agreement = Agreement::overall;
}

void ssm_conv(CaseGraph& graph, Parameters& given) {
  const Ref x = graph.leaf(given.type("type"), given.list("ne_a"));
  const Ref windows = graph.leaf(*x->type, given.list("ne_b"));
  check(x->ne[3] == 1 && windows->ne == PerAxis{windows->ne[0], x->ne[1], 1, 1},
        "expected one window for each channel");
  check(windows->ne[0] <= x->ne[0] + 1, "the window is larger than the input");
  graph.node(f32(), {x->ne[1], x->ne[0] - windows->ne[0] + 1, x->ne[2], 1}, {x, windows});
  graph.weights = windows;
  graph.agreement = Agreement::overall;
}

/// Keys are no longer than 1, as in a model, or the state would grow without bound. The decay is
/// mild, so that early tokens still count at the end.
void gated_delta_net(CaseGraph& graph, Parameters& given) {
  check(&given.type("type") == &f32(), "GATED_DELTA_NET takes only f32");
  const int64_t size = given.integer("head_size");
  const PerAxis keys = {size, given.integer("head_count"), given.integer("n_seq_tokens"),
                        given.integer("n_seqs")};
  const PerAxis values = times(keys, {1, given.integer("v_repeat"), 1, 1});
  const auto [rows, heads, tokens, sequences] = values;
  const PerAxis axes = given.flag("permuted") ? PerAxis{0, 2, 1, 3} : PerAxis{0, 1, 2, 3};
  const double bound = 1 / std::sqrt(static_cast<double>(size));
  const std::vector<Ref> src = {
      permuted_leaf(graph, f32(), keys, axes),
      permuted_leaf(graph, f32(), keys, axes, {.low = -bound, .high = bound}),
      permuted_leaf(graph, f32(), values, axes),
      graph.leaf(f32(), {given.flag("kda") ? size : 1, heads, tokens, sequences},
                 {.low = -0.25, .high = 0}),
      graph.leaf(f32(), {1, heads, tokens, sequences}, {.low = 0}),
      graph.leaf(f32(), {size, rows, heads, sequences})};
  const int64_t states = given.has("K") ? given.integer("K") : 1;
  graph.node(f32(), {rows * heads, checked_mul(tokens + states * size, sequences), 1, 1}, src,
             {states});
  graph.agreement = Agreement::overall;
}

}  // namespace

void add_hybrids(Builders& all) {
  all.insert({
      {"ADD_ID", add_id},
      {"ARGSORT", argsort},
      {"GATED_DELTA_NET", gated_delta_net},
      {"MUL_MAT_ID", mul_mat_id},
      {"SSM_CONV", ssm_conv},
      {"SUM_ROWS", sum_rows},
      {"TOP_K", top_k},
  });
}

}  // namespace pippin::cases
