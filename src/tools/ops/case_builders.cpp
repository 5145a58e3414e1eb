// What each op's parameters mean. They are those of the test classes of `test-backend-ops`.

#include <functional>

#include "tools/ops/case_graph.h"
#include "tools/ops/parameters.h"

namespace pippin {
namespace {

using ggml::ElementType;
using ggml::PerAxis;
using Ref = CaseGraph::Ref;
using Builder = std::function<void(CaseGraph&, Parameters&)>;

/// Far enough out for an activation's exponential to overflow.
constexpr Fill kWide{Fill::Kind::all_scales, -150, 150};
constexpr Fill kPositive{Fill::Kind::uniform, 0.05, 50};
/// No case chains more nodes than this.
constexpr int64_t kMaxChain = 16;

const ElementType& f32() { return ElementType::named("f32"); }
const ElementType& i32() { return ElementType::named("i32"); }
int64_t param_of(float real) { return std::bit_cast<int32_t>(real); }

PerAxis times(PerAxis ne, const PerAxis& factors) {
  for (size_t axis = 0; axis < ne.size(); ++axis) ne[axis] = checked_mul(ne[axis], factors[axis]);
  return ne;
}

/// The pair of factors by which a case repeats along the two outer axes.
PerAxis outer(const PerAxis& pair) { return {1, 1, pair[0], pair[1]}; }

Fill rows_below(int64_t count, Fill::Kind kind = Fill::Kind::indices) {
  return {kind, 0, static_cast<double>(count)};
}

int64_t chain_length(Parameters& given, std::string_view key) {
  const int64_t length = given.integer(key);
  check(length <= kMaxChain, "{} is {}, but may be {} at most", key, length, kMaxChain);
  return length;
}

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
  if (given.optional_flag("inplace")) {
    graph.node_into(x, {x}, params);
  } else {
    graph.node(*x->type, x->ne, {x}, params);
  }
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

/// A leaf that has the sizes `ne` once it is permuted by `axes`.
Ref permuted_leaf(CaseGraph& graph, const ElementType& type, const PerAxis& ne, const PerAxis& axes,
                  Fill fill = {}) {
  PerAxis stored{};
  for (size_t axis = 0; axis < ne.size(); ++axis) stored[axis] = ne[axes[axis] % 4];
  return graph.permute(graph.leaf(type, stored, fill), axes);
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

void mul_mat(CaseGraph& graph, Parameters& given) {
  const int64_t depth = given.integer("k");
  const int64_t stored_depth = given.integer("k_v", 0);
  const PerAxis axes = given.list("per", 4, 0);
  const auto operand = [&](std::string_view type, PerAxis ne) {
    if (stored_depth == 0) return permuted_leaf(graph, given.type(type), ne, axes);
    return graph.view(graph.leaf(given.type(type), {stored_depth, ne[1], ne[2], ne[3]}), ne);
  };
  const PerAxis batch = outer(given.list("bs", 2));
  const PerAxis wider_batch = times(batch, outer(given.list("nr", 2)));
  const Ref a = operand("type_a", times({depth, given.integer("m"), 1, 1}, batch));
  const Ref b = operand("type_b", times({depth, given.integer("n"), 1, 1}, wider_batch));
  const PerAxis ne = {a->ne[1], b->ne[1], b->ne[2], b->ne[3]};
  Ref sum = graph.node(f32(), ne, {a, b});
  for (int64_t left = chain_length(given, "o") - 1; left > 0; --left) {
    graph.op = "MUL_MAT";
    const Ref again = graph.node(f32(), ne, {a, b});
    graph.op = "ADD";
    sum = graph.node(f32(), ne, {sum, again});
  }
  graph.weights = &a->owner();
  graph.agreement = Agreement::overall;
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

/// Appends the parameters `letter`0, `letter`1 and so on.
void add_numbered(std::vector<int64_t>& params, Parameters& given, std::string_view letters,
                  int rank) {
  for (const char letter : letters) {
    for (int axis = 0; axis < rank; ++axis)
      params.push_back(given.integer(text("{}{}", letter, axis), 0));
  }
}

/// How many places a window has along an axis.
int64_t places(Parameters& given, int axis, int64_t length, int64_t window, int64_t dilation) {
  const int64_t padded = length + 2 * given.integer(text("p{}", axis), 0);
  const int64_t extent = (window - 1) * dilation + 1;
  check(extent <= padded, "the window is larger than the padded input");
  return (padded - extent) / given.integer(text("s{}", axis)) + 1;
}

void pool(CaseGraph& graph, Parameters& given) {
  const int rank = graph.op == "POOL_1D" ? 1 : 2;
  const std::string_view kind = given.word("pool_type");
  check(kind == "max" || kind == "avg", "expected max or avg for pool_type, but found \"{}\"",
        kind);
  const Ref x = graph.leaf(given.type("type_input"), given.list("ne_input"));
  PerAxis ne = x->ne;
  for (int axis = 0; axis < rank; ++axis)
    ne[axis] = places(given, axis, ne[axis], given.integer(text("k{}", axis)), 1);
  std::vector<int64_t> params = {kind == "max" ? 0 : 1};
  add_numbered(params, given, "ksp", rank);
  graph.node(f32(), ne, {x}, params);
  if (kind == "max") graph.agreement = Agreement::exact;
}

void im2col(CaseGraph& graph, Parameters& given) {
  const bool is_3d = graph.op == "IM2COL_3D";
  const int rank = is_3d ? 3 : given.flag("is_2D") ? 2 : 1;
  const PerAxis whole = given.list("ne_input");
  Ref x = graph.leaf(given.type("type_input"), whole);
  if (is_3d && given.flag("v"))
    x = graph.view(x, {whole[0] - 2, whole[1] - 2, whole[2] - 2, whole[3] - 2});
  const Ref kernel = graph.leaf(given.type("type_kernel"), given.list("ne_kernel"));
  const int64_t channels = is_3d ? given.integer("IC") : x->ne[rank];
  check(is_3d || (kernel->ne[rank] == channels && (rank == 2 || x->ne[3] == 1)),
        "the kernel's channels do not fit the input");

  PerAxis ne = {channels, 1, 1, 1};
  for (int axis = 0; axis < rank; ++axis) {
    ne[0] = checked_mul(ne[0], kernel->ne[axis]);
    ne[axis + 1] =
        places(given, axis, x->ne[axis], kernel->ne[axis], given.integer(text("d{}", axis)));
  }
  int64_t& outermost = ne[std::min(rank + 1, 3)];
  outermost = checked_mul(outermost, is_3d ? x->ne[3] / channels : x->ne[rank + 1]);

  std::vector<int64_t> params;
  add_numbered(params, given, "spd", std::max(rank, 2));
  params.push_back(is_3d ? channels : rank - 1);
  graph.node(given.type("dst_type"), ne, {kernel, x}, params);
  graph.agreement = Agreement::exact;
}

std::map<std::string_view, Builder> make_builders() {
  std::map<std::string_view, Builder> all = {
      {"CLAMP", unary({}, {"min", "max"})},
      {"CPY", cpy},
      {"GET_ROWS", get_rows},
      {"GET_ROWS_BACK", get_rows_back},
      {"LEAKY_RELU", unary(kWide, {"negative_slope"})},
      {"MUL_MAT", mul_mat},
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
  add(pool, {"POOL_1D", "POOL_2D"});
  add(im2col, {"IM2COL", "IM2COL_3D"});
  return all;
}

}  // namespace

std::unique_ptr<CaseGraph> build_case(const OpCase& op_case) {
  static const std::map<std::string_view, Builder> builders = make_builders();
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
