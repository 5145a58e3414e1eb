#include <cmath>

#include "tools/ops/case_builders.h"

namespace pippin::cases {
namespace {

constexpr Fill kMask{Fill::Kind::mask};
constexpr Fill kSinks{.low = -5, .high = 5};
constexpr PerAxis kInOrder = {0, 1, 2, 3};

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
}

void out_prod(CaseGraph& graph, Parameters& given) {
  const int64_t depth = given.integer("k");
  const PerAxis batch = outer(given.list("bs", 2));
  const PerAxis wider_batch = times(batch, outer(given.list("nr", 2)));
  const Ref a = graph.leaf(given.type("type_a"), times({given.integer("m"), depth, 1, 1}, batch));
  const Ref b = permuted_leaf(graph, given.type("type_b"),
                              times({given.integer("n"), depth, 1, 1}, wider_batch),
                              given.flag("trans_b") ? PerAxis{1, 0, 2, 3} : kInOrder);
  graph.node(f32(), {a->ne[0], b->ne[0], b->ne[2], b->ne[3]}, {a, b});
}

Ref sinks_of(CaseGraph& graph, Parameters& given, int64_t heads) {
  return given.flag("sinks") ? graph.leaf(f32(), {heads, 1, 1, 1}, kSinks) : nullptr;
}

void soft_max(CaseGraph& graph, Parameters& given) {
  const PerAxis ne = given.list("ne");
  const Ref x = graph.leaf(given.type("type"), times(ne, outer(given.list("nr23", 2))));
  const ElementType& mask_type = given.type("m_prec");
  const Ref mask = given.flag("mask") ? graph.leaf(mask_type, ne, kMask) : nullptr;
  const std::vector<Ref> src = {x, mask, sinks_of(graph, given, x->ne[2])};
  const std::vector<int64_t> params = {param_of(given.real("scale")),
                                       param_of(given.real("max_bias"))};
  graph.node_like(x, given.optional_flag("inplace"), src, params);
}

/// Keys and values are the first half of a cache.
void flash_attention(CaseGraph& graph, Parameters& given) {
  const PerAxis axes = given.list("permute", 4, 0);
  const PerAxis repeats = given.list("nr23", 2);
  const int64_t heads = given.integer("nh");
  const auto cached = [&](std::string_view type_key, std::string_view width) {
    const ElementType& type = given.type(given.has("type_KV") ? "type_KV" : type_key);
    const PerAxis ne = {round_up(given.integer(width), type.block_size), given.integer("kv"), heads,
                        repeats[1]};
    return graph.view(permuted_leaf(graph, type, times(ne, {1, 2, 1, 1}), axes), ne);
  };
  const Ref k = cached("type_K", "hsk");
  const Ref v = cached("type_V", "hsv");
  const Ref q = permuted_leaf(
      graph, f32(), {k->ne[0], given.integer("nb"), heads * repeats[0], repeats[1]}, axes);
  const PerAxis mask_ne = {k->ne[1], q->ne[1], 1, repeats[1]};
  const Ref mask =
      given.flag("mask") ? graph.leaf(ElementType::named("f16"), mask_ne, kMask) : nullptr;
  given.word("prec");  // Pippin always sums in f32.
  const float scale = 1 / std::sqrt(static_cast<float>(given.integer("hsk")));
  graph.node(
      f32(), {v->ne[0], q->ne[2], q->ne[1], q->ne[3]},
      {q, k, v, mask, sinks_of(graph, given, q->ne[2])},
      {param_of(scale), param_of(given.real("max_bias")), param_of(given.real("logit_softcap"))});
}

/// `v=1` is a corner of a larger tensor, and `v=2` the second half of each row.
void rope(CaseGraph& graph, Parameters& given) {
  constexpr int64_t kSectioned = 8;
  constexpr int64_t kVision = 24;
  const PerAxis ne = given.list("ne_a");
  const int64_t view = given.integer("v", 0);
  const PerAxis factors = {view > 0 ? 2 : 1, view == 1 ? 4 : 1, view == 1 ? 3 : 1, 1};
  const Ref whole = graph.leaf(given.type("type"), times(ne, factors));
  const Ref x = graph.view(whole, ne, view == 2 ? whole->nb[1] / 2 : 0);
  const int64_t width = given.integer("n_dims", 2);
  const int64_t mode = given.integer("mode", 0);
  const bool has_sections = (mode & kSectioned) != 0;
  const Ref positions = graph.leaf(i32(), {ne[2] * (has_sections ? 4 : 1), 1, 1, 1},
                                   rows_below(given.integer("n_ctx")));
  const Ref divisors =
      given.flag("ff") ? graph.leaf(f32(), {width / 2, 1, 1, 1}, {.low = 0.5, .high = 2}) : nullptr;

  std::vector<int64_t> params = {0, mode == kVision ? width / 2 : width, mode, 0, 0};
  for (const float real :
       {10000.0F, given.real("fs"), given.real("ef"), given.real("af"), 1.0F, 1.0F})
    params.push_back(param_of(real));
  const int64_t sections = mode == kVision ? 2 : has_sections ? 3 : 0;
  params.insert(params.end(), sections, width / (mode == kVision ? 4 : 3));
  graph.node_like(x, given.optional_flag("inplace"), {x, positions, divisors}, params);
}

/// Appends the parameters `letter`0, `letter`1 and so on.
void add_numbered(std::vector<int64_t>& params, Parameters& given, std::string_view letters,
                  int rank) {
  for (const char letter : letters) {
    for (int axis = 0; axis < rank; ++axis)
      params.push_back(given.integer(text("{}{}", letter, axis), 0));
  }
}

/// How many places a window has along an axis. Like ggml, it rounds towards zero.
int64_t places(int64_t length, int64_t window, int64_t stride, int64_t padding, int64_t dilation) {
  const int64_t padded = length + 2 * padding;
  const int64_t extent = (window - 1) * dilation + 1;
  check(extent < padded + stride, "the window is larger than the padded input");
  return (padded - extent) / stride + 1;
}

int64_t places(Parameters& given, int axis, int64_t length, int64_t window, int64_t dilation) {
  return places(length, window, given.integer(text("s{}", axis)),
                given.integer(text("p{}", axis), 0), dilation);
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

void conv_2d(CaseGraph& graph, Parameters& given) {
  const bool is_channels_last = given.flag("cwhn");
  const Ref x = permuted_leaf(graph, f32(), given.list("ne_input"),
                              is_channels_last ? PerAxis{2, 0, 1, 3} : kInOrder);
  const Ref kernel = permuted_leaf(graph, given.type("type_kernel"), given.list("ne_kernel"),
                                   is_channels_last ? PerAxis{3, 2, 0, 1} : kInOrder);
  check(kernel->ne[2] == x->ne[2], "the kernel's channels do not fit the input");
  const std::vector<int64_t> params = {given.integer("stride0"),     given.integer("stride1"),
                                       given.integer("padding0", 0), given.integer("padding1", 0),
                                       given.integer("dilation0"),   given.integer("dilation1")};
  PerAxis ne = {0, 0, kernel->ne[3], x->ne[3]};
  for (const int axis : {0, 1})
    ne[axis] =
        places(x->ne[axis], kernel->ne[axis], params[axis], params[2 + axis], params[4 + axis]);
  graph.node(f32(), ne, {kernel, x}, params);
  graph.weights = &kernel->owner();
}

void conv_3d(CaseGraph& graph, Parameters& given) {
  const int64_t channels = given.integer("IC");
  const int64_t batch = given.integer("N");
  const int64_t filters = given.integer("OC");
  const Ref x = graph.leaf(
      f32(), {given.integer("IW"), given.integer("IH"), given.integer("ID"), channels * batch});
  const Ref kernel = graph.leaf(
      given.type("type_kernel"),
      {given.integer("KW"), given.integer("KH"), given.integer("KD"), channels * filters});
  PerAxis ne = {0, 0, 0, filters * batch};
  for (const int axis : {0, 1, 2})
    ne[axis] = places(given, axis, x->ne[axis], kernel->ne[axis], given.integer(text("d{}", axis)));
  std::vector<int64_t> params;
  add_numbered(params, given, "spd", 3);
  params.insert(params.end(), {channels, batch, filters});
  graph.node(f32(), ne, {kernel, x}, params);
  graph.weights = kernel;
}

Builder summing(const Builder& builder) {
  return [builder](CaseGraph& graph, Parameters& given) {
    builder(graph, given);
    graph.agreement = Agreement::overall;
  };
}

}  // namespace

void add_layers(Builders& all) {
  all.insert({
      {"CONV_2D", summing(conv_2d)},
      {"CONV_3D", summing(conv_3d)},
      {"FLASH_ATTN_EXT", summing(flash_attention)},
      {"IM2COL", im2col},
      {"IM2COL_3D", im2col},
      {"MUL_MAT", summing(mul_mat)},
      {"OUT_PROD", summing(out_prod)},
      {"POOL_1D", pool},
      {"POOL_2D", pool},
      {"ROPE", summing(rope)},
      {"ROPE_BACK", summing(rope)},
      {"SOFT_MAX", summing(soft_max)},
  });
}

}  // namespace pippin::cases
