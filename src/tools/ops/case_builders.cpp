#include "tools/ops/case_builders.h"

namespace pippin {
namespace cases {
namespace {

/// Far enough out for an activation's exponential to overflow.
constexpr Fill kWide{Fill::Kind::all_scales, -150, 150};
constexpr Fill kPositive{Fill::Kind::uniform, 0.05, 50};

/// With `v=1` it is a corner of a tensor that is larger by `factors`.
Ref elementwise_operand(CaseGraph& graph, Parameters& given, Fill fill, const PerAxis& factors) {
  const PerAxis ne = given.list(given.has("ne") ? "ne" : "ne_a");
  if (!given.optional_flag("v")) return graph.leaf(given.type("type"), ne, fill);
  return graph.view(graph.leaf(given.type("type"), times(ne, factors), fill), ne);
}

void finish_elementwise(CaseGraph& graph, Parameters& given, Ref x,
                        const std::vector<std::string_view>& reals) {
  std::vector<int64_t> params;
  for (const std::string_view key : reals) params.push_back(param_of(given.real(key)));
  graph.node_like(x, given.optional_flag("inplace"), {x}, params);
}

Builder unary(Fill fill, std::vector<std::string_view> reals = {}) {
  return [fill, reals = std::move(reals)](CaseGraph& graph, Parameters& given) {
    finish_elementwise(graph, given, elementwise_operand(graph, given, fill, {3, 2, 5, 4}), reals);
  };
}

void glu(CaseGraph& graph, Parameters& given) {
  const auto operand = [&] { return elementwise_operand(graph, given, kWide, {3, 1, 1, 1}); };
  const Ref x = operand();
  if (graph.op == "SWIGLU_OAI") {
    graph.node(*x->type, x->ne, {x, operand()},
               {0, 0, param_of(given.real("alpha")), param_of(given.real("limit"))});
  } else if (given.optional_flag("split")) {
    graph.node(*x->type, x->ne, {x, operand()});
  } else {
    graph.node(*x->type, {x->ne[0] / 2, x->ne[1], x->ne[2], x->ne[3]}, {x},
               {0, given.flag("swapped") ? 1 : 0});
  }
}

void binary(CaseGraph& graph, Parameters& given) {
  const Fill fill = graph.op == "DIV" ? Fill{.low = 0.5, .high = 2} : Fill{};
  const ElementType& type = given.type("type");
  const PerAxis ne = given.list("ne");
  const Ref whole = graph.leaf(type, times(ne, given.list("nr")), fill);
  const auto two_thirds = [&](int64_t start) {
    return graph.view(whole, {ne[0], ne[1], ne[2], ne[3] / 3 * 2}, start * whole->nb[3]);
  };
  const bool is_permuted = given.optional_flag("perm1");
  const bool overlaps = given.optional_flag("src_overlap");
  Ref x = overlaps ? two_thirds(0) : whole;
  for (int64_t left = chain_length(given, "nf"); left > 0; --left) {
    const Ref other = is_permuted ? permuted_leaf(graph, type, ne, {1, 2, 0, 3}, fill)
                      : overlaps  ? two_thirds(ne[3] / 3)
                                  : graph.leaf(type, ne, fill);
    x = graph.node(type, x->ne, {x, other});
  }
}

void norm(CaseGraph& graph, Parameters& given) {
  const PerAxis axes = given.optional_flag("noncontig_rows") ? PerAxis{1, 0, 2, 3}  //
                                                             : PerAxis{0, 1, 2, 3};
  const PerAxis ne = given.list("ne");
  Ref x = permuted_leaf(graph, given.type("type"), ne, axes);
  if (given.flag("v")) x = graph.view(x, {ne[0] / 2, ne[1] / 2, ne[2] / 2, ne[3] / 2});
  finish_elementwise(graph, given, x, {"eps"});
}

void l2_norm(CaseGraph& graph, Parameters& given) {
  if (given.has("eps")) return norm(graph, given);
  const Ref x = graph.leaf(given.type("type"), given.list("ne"));  // Older tables give no more.
  graph.node(*x->type, x->ne, {x}, {param_of(1e-12F)});
}

void cpy(CaseGraph& graph, Parameters& given) {
  const auto permuted = [&](Ref x, std::string_view key) {
    const PerAxis axes = given.list(key, 4, 0);
    return axes == PerAxis{} ? x : graph.permute(x, axes);
  };
  const Fill fill = given.type("type_dst").has_blocks() ? Fill{} : kWide;
  const PerAxis source_ne = given.list(given.has("ne") ? "ne" : "ne_src");
  Ref source = permuted(graph.leaf(given.type("type_src"), source_ne, fill), "permute_src");
  if (given.flag("_src_transpose")) source = graph.permute(source, {1, 0, 2, 3});
  const PerAxis ne = given.has("ne_dst") ? given.list("ne_dst") : source->ne;
  const PerAxis room = given.has("dst_alloc") ? given.list("dst_alloc") : ne;
  const Ref target =
      permuted(graph.view(graph.leaf(given.type("type_dst"), room), ne), "permute_dst");
  check(element_count(source->shape()) == element_count(target->shape()),
        "the source and the destination differ in size");
  graph.node_into(target, {source, target});
  if (!target->type->has_blocks()) graph.agreement = Agreement::exact;
}

void duplicate(CaseGraph& graph, Parameters& given) {
  Ref x = graph.leaf(given.type("type"), given.list("ne"));
  const PerAxis ne = x->ne;
  if (given.optional_flag("use_view_slice")) {
    x = graph.view(x, {ne[0], 1, ne[2], ne[3]}, x->nb[0] * (ne[1] - 1));
  } else if (graph.op == "CONT") {
    x = graph.permute(x, {1, 0, 2, 3});
  } else if (given.has("permute")) {
    x = graph.permute(x, given.list("permute", 4, 0));
  }
  graph.node(*x->type, x->ne, {x});
  graph.agreement = Agreement::exact;
}

/// Two pairs of bits of `v` make each operand a corner of a larger tensor, in one of two ways.
void concat(CaseGraph& graph, Parameters& given) {
  const int64_t axis = given.integer("dim", 0);
  check(axis < 4, "dim is {}, but may be 3 at most", axis);
  const auto operand = [&](const PerAxis& ne, int64_t bits, const PerAxis& inner_factors) {
    const PerAxis factors = (bits & 1) != 0   ? inner_factors
                            : (bits & 4) != 0 ? outer({2, 4})
                                              : outer({1, 1});
    return graph.view(graph.leaf(given.type("type"), times(ne, factors)), ne);
  };
  PerAxis ne = given.list("ne_a");
  const Ref a = operand(ne, given.integer("v", 0), {2, 4, 3, 1});
  ne[axis] = given.integer("ne_b_d");
  const Ref b = operand(ne, given.integer("v", 0) >> 1, {3, 2, 4, 1});
  ne[axis] += a->ne[axis];
  graph.node(*a->type, ne, {a, b}, {axis});
  graph.agreement = Agreement::exact;
}

void repeat(CaseGraph& graph, Parameters& given) {
  const Ref x = graph.leaf(given.type("type"), given.list("ne"));
  graph.node(*x->type, times(x->ne, given.list("nr")), {x});
  graph.agreement = Agreement::exact;
}

/// With `v=1`, only the first half of each list counts.
Ref row_lists(CaseGraph& graph, Parameters& given, const ElementType& type, const PerAxis& ne,
              Fill fill) {
  const Ref lists = graph.leaf(type, ne, fill);
  return given.flag("v") ? graph.view(lists, {ne[0] / 2, ne[1], ne[2], 1}) : lists;
}

void get_rows(CaseGraph& graph, Parameters& given) {
  const PerAxis ne = {given.integer("n"), given.integer("m"), given.integer("be1"),
                      given.integer("be2")};
  const Ref table = graph.leaf(given.type("type"), ne);
  const Ref rows =
      row_lists(graph, given, i32(), {given.integer("r"), ne[2], ne[3], 1}, rows_below(ne[1]));
  graph.node(table->type == &i32() ? i32() : f32(), {ne[0], rows->ne[0], ne[2], ne[3]},
             {table, rows});
  if (table->type->has_blocks()) graph.weights = table;
  graph.agreement = graph.weights ? Agreement::overall : Agreement::exact;
}

void get_rows_back(CaseGraph& graph, Parameters& given) {
  check(given.integer("b") == 1, "GET_ROWS_BACK takes no batch, so b must be 1");
  const PerAxis ne = {given.integer("n"), given.integer("m"), 1, 1};
  const Ref gradient = graph.leaf(given.type("type"), {ne[0], given.integer("r"), 1, 1});
  const Ref rows = row_lists(graph, given, i32(), {gradient->ne[1], 1, 1, 1}, rows_below(ne[1]));
  graph.node(f32(), ne, {gradient, rows});
  graph.agreement = Agreement::overall;
}

void set_rows(CaseGraph& graph, Parameters& given) {
  const bool is_from_f32 = given.has("type");  // Older tables name only the destination's type.
  const PerAxis base = given.list("ne");
  const PerAxis ne = times(base, outer(given.list("nr23", 2)));
  const int64_t count = given.integer("r");
  check(count <= ne[1], "there are not {} different rows among {}", count, ne[1]);
  const ElementType& index_type = given.type("type_idx");
  check(index_type.name == "i32" || index_type.name == "i64", "type_idx must be i32 or i64");

  const Ref target = graph.leaf(given.type(is_from_f32 ? "type" : "type_dst"), ne);
  const Ref source =
      graph.leaf(is_from_f32 ? f32() : given.type("type_src"), {ne[0], count, ne[2], ne[3]});
  const Ref rows = row_lists(graph, given, index_type, {count, base[2], base[3], 1},
                             rows_below(ne[1], Fill::Kind::distinct_indices));
  graph.node_into(target, {graph.view(source, {ne[0], rows->ne[0], ne[2], ne[3]}), rows, target});
  if (!target->type->has_blocks()) graph.agreement = Agreement::exact;
}

Builders make_builders() {
  Builders all = {
      {"CLAMP", unary({}, {"min", "max"})},
      {"CONCAT", concat},
      {"CPY", cpy},
      {"FILL", unary({}, {"c"})},
      {"GET_ROWS", get_rows},
      {"GET_ROWS_BACK", get_rows_back},
      {"L2_NORM", l2_norm},
      {"LEAKY_RELU", unary(kWide, {"negative_slope"})},
      {"REPEAT", repeat},
      {"SCALE", unary({}, {"scale", "bias"})},
      {"SET_ROWS", set_rows},
  };
  const auto add = [&](const Builder& builder, std::initializer_list<std::string_view> ops) {
    for (const std::string_view op : ops) all[op] = builder;
  };
  add(unary(kWide),
      {"ABS",      "CEIL",       "COS",         "ELU",       "EXP", "EXPM1", "FLOOR", "GELU",
       "GELU_ERF", "GELU_QUICK", "HARDSIGMOID", "HARDSWISH", "NEG", "RELU",  "ROUND", "SGN",
       "SIGMOID",  "SILU",       "SIN",         "SOFTPLUS",  "SQR", "STEP",  "TANH",  "TRUNC"});
  add(unary(kPositive), {"LOG", "SQRT"});
  add(glu, {"GEGLU", "GEGLU_ERF", "GEGLU_QUICK", "REGLU", "SWIGLU", "SWIGLU_OAI"});
  add(binary, {"ADD", "DIV", "MUL", "SUB"});
  add(duplicate, {"CONT", "DUP"});
  add(norm, {"NORM", "RMS_NORM"});
  add_layers(all);
  add_hybrids(all);
  return all;
}

}  // namespace
}  // namespace cases

std::unique_ptr<CaseGraph> build_case(const OpCase& op_case) {
  static const cases::Builders builders = cases::make_builders();
  if (!op_case.problem.empty()) throw Error(op_case.problem);
  constexpr std::string_view kLetters = "ABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";
  check(!op_case.op.empty() && op_case.op.find_first_not_of(kLetters) == std::string::npos,
        "expected an op's name, in capitals, but found \"{}\"", op_case.op);
  const auto found = builders.find(op_case.op);
  if (found == builders.end()) return nullptr;

  auto graph = std::make_unique<CaseGraph>();
  graph->op = op_case.op;
  Parameters given(op_case.parameters);
  found->second(*graph, given);
  given.check_all_are_used();
  for (ggml::Tensor& tensor : graph->tensors)
    tensor.is_temporary = !tensor.op.empty() && &tensor != &graph->result();
  return graph;
}

}  // namespace pippin
