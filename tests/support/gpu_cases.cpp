#include "support/gpu_cases.h"

#include "devices/gpu/gpu_device.h"
#include "ops/dequantize.h"
#include "ops/indexing.h"
#include "ops/ops.h"
#include "ops/ordering.h"
#include "ops/overwrite.h"
#include "ops/random.h"
#include "ops/recurrent.h"
#include "ops/suppression.h"
#include "passes/passes.h"
#include "support/graph_copy.h"
#include "support/random_graph.h"

namespace pippin::test {
namespace {

const Dim kB = Dim::symbol("b");
const Dim kK = Dim::symbol("k");
const Dim kM = Dim::symbol("m");
const Dim kN = Dim::symbol("n");

class Builder {
 public:
  Value input(DType dtype, const Shape& shape) {
    return graph.input(text("x{}", graph.size()), {dtype, shape});
  }
  Value constant(DType dtype, const Extents& shape) {
    return graph.constant(random_tensor(random_, dtype, shape));
  }
  void output(Value value) { graph.output(text("y{}", graph.outputs().size()), value); }

  /// Each of `sizes` gives b, k, m and n.
  GpuCase at(std::string name, Tolerance tolerance, const std::vector<Extents>& sizes,
             Tensor (*make)(Random&, DType, const Extents&) = random_tensor) {
    std::vector<Tensors> calls;
    for (const Extents& s : sizes) {
      const Bindings bindings{{"b", s[0]}, {"k", s[1]}, {"m", s[2]}, {"n", s[3]}};
      calls.emplace_back();
      for (const Value x : graph.inputs()) {
        calls.back().push_back(make(random_, x.dtype(), evaluate(x.shape(), bindings)));
      }
    }
    return {std::move(name), std::move(graph), std::move(calls), tolerance};
  }

  Graph graph;

 private:
  Random random_{1};
};

const std::vector<Extents> kOddAndPacked = {{0, 0, 9, 31}, {0, 0, 9, 32}, {0, 0, 0, 4}};

GpuCase functions(DType dtype) {
  Builder b;
  const Value x = b.input(dtype, {kM, kN});
  const Value y = b.input(dtype, {kM, kN});
  for (size_t index = 0; index < kFns.size(); ++index) {
    const auto fn = static_cast<Fn>(index);
    if (info(fn).accepts(dtype)) b.output(info(fn).arity == 1 ? apply(fn, x) : apply(fn, x, y));
  }
  for (const DType to : {boolean, i8, u16, i32, u64, f16, bf16, f32}) b.output(cast(x, to));
  return b.at(text("functions_of_{}", dtype), {1e-6, 1e-5}, {{0, 0, 9, 31}}, awkward_tensor);
}

GpuCase packs() {
  Builder b;
  const Value x = widen(b.input(f16, {kM, kN}));
  const Value y = x * widen(b.input(bf16, {kN})) + b.input(f32, {kM, 1});
  b.output(cast(select(b.input(boolean, {kM, kN}), mark(y, bf16), x), f16));
  b.output(y);
  return b.at("packs", kSameBits, kOddAndPacked, awkward_tensor);
}

/// More operands than a kernel can take as parameters.
GpuCase many_operands() {
  Builder b;
  Value sum = b.input(i32, {kM, kN});
  for (int i = 0; i < 45; ++i) sum = sum + b.input(i32, {kN});
  b.output(sum);
  return b.at("many_operands", kSameBits, {{0, 0, 3, 5}});
}

GpuCase norms() {
  Builder b;
  const Value x = b.input(f32, {kM, kN}) + widen(b.input(f16, {kM, kN}));
  b.output(x);
  b.output(softmax(rms_norm(x, {-1}, 1e-5) * b.input(f32, {kN}), -1));
  return b.at("norms", {3e-6},
              {{0, 0, 3, 1}, {0, 0, 70, 24}, {0, 0, 2, 9001}, {0, 0, 2100, 12}, {0, 0, 70000, 2}});
}

GpuCase rotary() {
  Builder b;
  const Value q = narrow(b.input(f32, {kM, 3, 96}), -1, 32, 32);
  b.output(rope(rms_norm(q, {-1}, 1e-5), b.input(f32, {kM, 1, 16}), b.input(f32, {kM, 1, 16}), 16));
  return b.at("rotary", {3e-6}, {{0, 0, 21, 0}});
}

/// Rows of fixed widths, which threads hold: evenly, with some left over, and in several warps.
GpuCase held_rows() {
  Builder b;
  for (const int64_t width : {4, 12, 64, 200, 1028}) {
    const Value x = b.input(f32, {kM, width}) * b.input(f32, {width});
    b.output(softmax(rms_norm(x, {-1}, 1e-5), -1));
    b.output(x);
  }
  return b.at("held_rows", {3e-6}, {{0, 0, 1, 0}, {0, 0, 7, 0}});
}

GpuCase pools() {
  Builder b;
  const Value x = transpose(b.input(f32, {kB, kM, kN, 12}), {0, 3, 1, 2});
  const Sliding halving{{2, 2}, {1, 1}, {1, 1}, {1, 1}};
  b.output(relu(pool(x, {Pool::Kind::max, {3, 3}, halving})));
  b.output(-pool(x, {Pool::Kind::average, {3, 2}, halving}));
  return b.at("pools", {1e-6}, {{2, 0, 11, 9}, {1, 0, 2, 3}});
}

GpuCase matmuls() {
  Builder b;
  const Value x = b.input(f32, {kB, kM, kK});
  const Value w = transpose(widen(b.input(f16, {kN, kK})));
  b.output(relu(matmul(x, w) + b.input(f32, {kN})) + b.input(f32, {kB, kM, kN}));
  b.output(matmul(transpose(b.input(f32, {kB, kK, kM})), b.input(f32, {kB, kK, kN})) * 2);
  return b.at("matmuls", {1e-4},
              {{1, 1, 1, 1}, {3, 37, 50, 65}, {2, 200, 1, 130}, {2, 0, 4, 3}, {0, 4, 4, 4}});
}

GpuCase convs() {
  Builder b;
  const Value x = b.input(f32, {kB, 18, kM, kN});
  const Value y =
      relu(conv(x, b.constant(f32, {140, 9, 3, 2}), {{{2, 1}, {1, 2}, {1, 0}, {2, 1}}, 2}) +
           b.constant(f32, {140, 1, 1}));
  const Sliding same{{1, 1}, {1, 1}, {1, 1}, {1, 1}};
  b.output(conv(y, widen(b.constant(f16, {280, 1, 3, 3})), {same, 140}));
  const Sliding halving{{2, 2}, {1, 1}, {1, 1}, {1, 1}};
  b.output(pool(y, {Pool::Kind::max, {3, 3}, halving}));
  b.output(pool(y, {Pool::Kind::average, {3, 2}, halving}));
  b.output(pool(x, {Pool::Kind::padded_average, {3, 3}, halving, {1, 1}}));
  return b.at("convs", {5e-5}, {{2, 0, 11, 9}, {1, 0, 2, 3}, {0, 0, 4, 4}});
}

GpuCase attentions() {
  Builder b;
  const Value q = transpose(b.input(f32, {2, kM, 3, kK}), {0, 2, 1, 3});
  b.output(attention(q, b.input(f32, {2, 1, kN, kK}), b.input(f32, {2, 3, kN, kB}),
                     b.input(f32, {2, 1, 1, kN}), 0.6));
  return b.at("attention", {3e-6}, {{1, 1, 1, 1}, {70, 24, 67, 150}, {4, 8, 5, 0}, {4, 0, 5, 9}});
}

GpuCase indices() {
  Builder b;
  const Value x = b.input(f32, {kM, kN});
  const Value order = argsort(x, 1, Order::descending, kN);
  const Value first = narrow(order, 0, 0, 1);
  b.output(gather_at(x, along_axis(x, order, 1)));
  b.output(argsort(x, 0, Order::descending, 2));
  b.output(scatter(x, first / 2, gather(x, -first, 1), 1, Update::sub));
  b.output(cumsum(order, 0));
  b.output(overwrite(x, narrow(x, 0, 1, 1), narrow(x, 0, 0, 1)));
  b.output(random_uniform(b.input(u64, {}), {kM, kN}));
  b.output(dims_value(b.graph, {kM * kN, kN}, i32));
  return b.at("indices", kSameBits, {{0, 0, 2, 1}, {0, 0, 13, 301}}, awkward_tensor);
}

GpuCase recurrences() {
  Builder b;
  const Recurrent layers[] = {
      {.cell = Cell::gru, .places = {1, 0, 2}, .gate = Activation::hard_sigmoid},
      {.cell = Cell::lstm, .places = {0, 2, 1, 3}, .clip = 0.5},
  };
  for (const Recurrent& op : layers) {
    b.output(b.graph.add(
        op, {b.input(f32, {kM, kB, op.gates(), kN}), transpose(b.input(f32, {op.gates(), kN, kN})),
             b.input(f32, {op.parts(), kB, kN}), b.input(f32, {3, kN})}));
  }
  return b.at("recurrent", {1e-5}, {{15, 0, 3, 20}, {2, 0, 0, 3}});
}

GpuCase boxes() {
  Builder b;
  const Value start = b.input(f32, {2, kN, 2});
  const Value corners = concat({start, start + b.input(f32, {2, kN, 2}) + 0.875}, -1);
  const Value classes = cast(b.input(boolean, {2, kN}), i64);
  b.output(b.graph.add(Suppress{40},
                       {corners, b.input(f32, {2, kN}), classes, scalar(b.graph, f32, 0.1)}));
  return b.at("suppress", kSameBits, {{0, 0, 0, 300}, {0, 0, 0, 5}, {0, 0, 0, 0}});
}

GpuCase compressed() {
  Builder b;
  Random random(2);
  const auto bytes = [&](DType dtype, int64_t count) {
    std::vector<int64_t> values(count);
    for (int64_t& value : values) value = random.between(0, 255);
    return b.graph.constant(integers({count}, values, dtype));
  };
  constexpr int64_t kCount = 96 * 100;
  const Extents shape{96, 100};
  b.output(dequantize({{.codes = bytes(i8, kCount / 2),
                        .scale = b.constant(f16, {96, 4}),
                        .offset = b.constant(f16, {96, 4})},
                       shape,
                       4}));
  b.output(
      dequantize({{.codes = bytes(u8, kCount / 2 * 3 / 8), .table = b.constant(f32, {3, 1, 8, 2})},
                  shape,
                  3,
                  1}));
  b.output(
      dequantize({{.codes = b.constant(f16, {kCount}), .mask = bytes(u8, kCount / 8)}, shape, 16}));
  std::vector<int64_t> thirds(kCount);
  for (int64_t i = 0; i < kCount; i += 3) thirds[i] = 1;
  b.output(b.graph.add(Extract{kCount / 3},
                       {b.constant(f16, shape), b.graph.constant(integers(shape, thirds, u8))}));
  return b.at("compressed", kSameBits, {{0, 0, 0, 0}});
}

/// A block of a transformer and a conv, each op of which is declared as f16 or as bf16.
GpuCase narrow_layers(DType dtype) {
  Builder b;
  const auto op = [&](const auto& build) {
    b.graph.set_origins(
        {std::make_shared<SourceOp>(SourceOp{"op", text("{}", b.graph.size()), dtype})});
    return mark(build(), dtype);
  };
  const auto linear = [&](Value x, int64_t from, int64_t to) {
    return op([&] {
      const Value product = matmul(x, transpose(widen(b.constant(dtype, {to, from}))));
      const Value bias = widen(b.constant(dtype, {to}));
      return from == to ? bias + product : product + bias;  // Exporters write both.
    });
  };
  const Value x = widen(b.input(dtype, {2, kM, 16}));
  // The sum of these squares is beyond the range of f16.
  const Value large = op([&] { return x * 1024; });
  const Value qkv = linear(op([&] { return rms_norm(large, {1}, 1e-5); }), 16, 48);
  const Value attended = op([&] {
    const std::vector<Value> parts = split(unsqueeze(qkv, {1}), -1, {16, 16, 16});
    return squeeze(attention(parts[0], parts[1], parts[2], {}, 1.0 / 64), {1});
  });
  const Value update = linear(attended, 16, 16);
  const Value y = op([&] { return x + update; });
  const Value z = op([&] {
    const Value w = widen(b.constant(dtype, {8, 16, 1}));
    return conv(transpose(y), w, {{{1}, {1}, {0}, {0}}}) + widen(b.constant(dtype, {8, 1}));
  });
  b.output(op([&] { return z * (1.0 / 32); }));
  GpuCase result = b.at(text("layers_in_{}", dtype), {dtype == f16 ? 2e-3 : 2e-2}, {{0, 0, 24, 0}});
  result.narrow = true;
  return result;
}

/// Whole and ragged tiles of keys, idle warps, padded heads, shared keys and a mask.
GpuCase narrow_attention(DType dtype, int64_t depth, int64_t width) {
  Builder b;
  const auto source_op = [&](const char* name) {
    b.graph.set_origins({std::make_shared<SourceOp>(SourceOp{name, name, dtype})});
  };
  const Value q = transpose(widen(b.input(dtype, {kM, 2, depth})), {1, 0, 2});
  const Value k = widen(b.input(dtype, {1, kN, depth}));
  const Value v = widen(b.input(dtype, {2, kN, width}));
  source_op("attention");
  // The first tile is hidden from every query, unless it is also the last.
  const Value first_seen = dims_value(b.graph, {floor_div(kN, 100) * 70}, i64);
  const Value mask = select(apply(Fn::less, iota(b.graph, kN), first_seen),
                            scalar(b.graph, f32, -HUGE_VAL), b.input(f32, {kM, kN}));
  const Value plain = attention(q, k, v, {}, 0.3);
  b.output(attention(q, k, v, mask, 0.3));
  source_op("cast");
  b.output(cast(plain, dtype));
  GpuCase result = b.at(text("attention_in_{}_{}", dtype, depth), {dtype == f16 ? 2e-3 : 2e-2},
                        {{0, 0, 1, 1}, {0, 0, 19, 147}, {0, 0, 131, 64}});
  result.narrow = true;
  return result;
}

}  // namespace

const std::vector<GpuCase>& gpu_cases() {
  static const std::vector<GpuCase> cases = [] {
    std::vector<GpuCase> all;
    for (const DType dtype : {f32, f64, boolean, i8, u8, i16, u16, i32, u32, i64, u64})
      all.push_back(functions(dtype));
    for (const auto make : {packs, many_operands, norms, rotary, held_rows, pools, matmuls, convs,
                            attentions, indices, recurrences, boxes, compressed}) {
      all.push_back(make());
    }
    for (const DType dtype : {f16, bf16}) all.push_back(narrow_layers(dtype));
    all.push_back(narrow_attention(f16, 24, 40));
    all.push_back(narrow_attention(bf16, 128, 8));
    for (uint64_t seed = 0; seed < 10; ++seed) {
      auto [graph, inputs] = random_graph(Menu::exact, seed);
      all.push_back({text("random_exact_{}", seed), std::move(graph), {inputs}, kSameBits});
    }
    for (uint64_t seed = 0; seed < 5; ++seed) {
      auto [graph, inputs] = random_graph(Menu::layers, seed);
      all.push_back({text("random_layers_{}", seed), std::move(graph), {inputs}, {1e-4, 1e-4}});
    }
    return all;
  }();
  return cases;
}

std::set<std::string> cuda_sources_of_cases() {
  std::set<std::string> texts;
  for (const GpuCase& one : gpu_cases()) {
    Graph graph = one.narrow ? raise_composites(simplify(drop_marks(one.graph)))
                             : simplify(copy_of(one.graph));
    graph = simplify(expand(std::move(graph), gpu::supports));
    for (const gpu::Source& source : gpu::sources_of(graph, gpu::Dialect::cuda, {one.narrow})) {
      texts.insert(source.text);
    }
  }
  return texts;
}

}  // namespace pippin::test
