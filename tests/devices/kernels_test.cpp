// The CPU's own kernels against the reference device, at the sizes where their paths divide.

#include "ops/ops.h"
#include "support/opencl.h"

namespace pippin::test {
namespace {

/// For a sum in f32 of `depth` products of numbers from -1 to 1, whose partial sums are about
/// √depth. It is some ten times the largest error that rounding makes likely.
Tolerance for_depth(int64_t depth) { return {2e-7 * static_cast<double>(depth + 4)}; }
/// For weighted means of numbers from -1 to 1.
constexpr Tolerance kMean{3e-6};

struct Weights {
  DType dtype;
  bool is_constant;

  Value add_to(Graph& graph, const Extents& shape) const {
    Random random(element_count(shape));
    return widen(is_constant ? graph.constant(random_tensor(random, dtype, shape))
                             : graph.input("w", {dtype, shape_of(shape)}));
  }
  std::string name() const { return text("{} {}", is_constant ? "constant" : "fed", dtype); }
};
constexpr Weights kWeights[] = {{f32, true}, {f16, true}, {bf16, true}, {f32, false}, {f16, false}};

/// An input whose axes lie in memory in `order`.
Value laid_out(Graph& graph, const Extents& shape, const Axes& order) {
  const Value stored = graph.input("x", {f32, shape_of(permuted(shape, order))});
  return graph.add(Transpose{inverse(order)}, {stored});
}

TEST(MatMulKernel, MatchesTheReferenceForEveryKindOfWeight) {
  const std::pair<Extents, Extents> cases[] = {
      {{1, 1}, {1, 1}},
      {{1, 70}, {70, 129}},
      {{13, 5}, {5, 65}},
      {{7, 2500}, {2500, 17}},
      {{300, 9}, {9, 70}},
      {{2, 3, 5, 8}, {8, 20}},
      {{2, 3, 5, 8}, {2, 3, 8, 20}},
      {{2, 1, 5, 8}, {3, 8, 20}},
      {{5, 8}, {3, 8, 20}},
      {{16, 0}, {0, 16}},
      {{0, 4}, {4, 3}},
      {{3, 4}, {4, 0}},
      {{0, 3, 4}, {0, 4, 2}},
  };
  uint64_t turn = 0;
  for (const auto& [left, right] : cases) {
    for (const Weights& weights : kWeights) {
      for (const bool is_transposed : {false, true}) {
        // Plain matrices share a few kernels, whatever their sizes.
        const GpuSample on_gpus(turn++, left.size() + right.size() == 4 ? 1 : 9);
        SCOPED_TRACE(
            text("{} by {}, {}, transposed {}", left, right, weights.name(), is_transposed));
        Graph graph;
        Extents stored = right;
        if (is_transposed) std::swap(stored[stored.size() - 2], stored[stored.size() - 1]);
        const Value w = weights.add_to(graph, stored);
        const Value x = graph.input("x", {f32, shape_of(left)});
        graph.output("y", matmul(x, is_transposed ? transpose(w) : w));
        expect_like_reference(graph, for_depth(left.back()));
      }
    }
  }
}

TEST(MatMulKernel, HandlesEveryTailOfRowsAndColumns) {
  const Graph graph = parse(
      "%a = input(name=a, type=f32[m, 3]); %b = input(name=b, type=f32[3, n]);"
      "%c = input(name=c, type=f32[n]); %p = matmul(%a, %b); %y = add(%p, %c); output y = %y");
  for (int64_t m = 1; m <= 15; ++m) {
    for (const int64_t n : {1, 7, 8, 9, 15, 16, 17, 31, 32, 33, 47, 48, 49, 63, 64, 65, 130}) {
      SCOPED_TRACE(text("{} by {}", m, n));
      expect_like_reference(graph, for_depth(3), {{"m", m}, {"n", n}});
    }
  }
}

TEST(MatMulKernel, AppliesEveryMixOfBiasScaleResidualAndBounds) {
  Random random(1);
  for (int mix = 0; mix < 32; ++mix) {
    for (const int64_t depth : {5, 600}) {  // One piece of weights, and two.
      SCOPED_TRACE(text("mix {}, depth {}", mix, depth));
      const GpuSample on_gpus(2 * mix + (depth > 5 ? 1 : 0), 21);
      Graph graph;
      const auto constant = [&](const Extents& shape) {
        return graph.constant(random_tensor(random, f32, shape));
      };
      Value y = matmul(graph.input("x", {f32, {2, 7, depth}}), constant({depth, 80}));
      if ((mix & 1) != 0) y = constant({80}) + y;
      if ((mix & 2) != 0) y = y * constant({80});
      if ((mix & 4) != 0) y = y + graph.input("residual", {f32, {2, 7, 80}});
      if ((mix & 8) != 0) y = maximum(y, constant({}));
      if (mix % 3 == 0) y = minimum(y, constant({}));
      if ((mix & 16) != 0) y = -y;  // Leaves something for the program to do.
      graph.output("y", y);
      expect_like_reference(graph, for_depth(depth));
    }
  }
}

TEST(ConvKernel, MatchesTheReferenceInEitherLayout) {
  struct Case {
    Extents input;
    Extents weights;
    Conv op;
  };
  const Case cases[] = {
      {{2, 3, 20}, {5, 3, 4}, {{{1}, {1}, {0}, {0}}}},
      {{1, 4, 700}, {6, 2, 3}, {{{2}, {3}, {4}, {1}}, 2}},
      {{1, 3, 23, 21}, {17, 3, 7, 7}, {{{2, 2}, {1, 1}, {3, 3}, {3, 3}}}},
      {{2, 16, 9, 10}, {70, 16, 3, 3}, {{{1, 1}, {1, 1}, {1, 1}, {1, 1}}}},
      {{1, 8, 20, 19}, {8, 8, 1, 1}, {{{1, 1}, {1, 1}, {0, 0}, {0, 0}}}},
      {{1, 8, 7, 7}, {4, 8, 1, 1}, {{{2, 3}, {1, 1}, {0, 2}, {1, 0}}}},
      {{1, 6, 8, 9}, {12, 1, 3, 3}, {{{1, 2}, {2, 1}, {2, 1}, {2, 1}}, 6}},
      {{2, 83, 9, 7}, {83, 1, 3, 3}, {{{1, 1}, {1, 1}, {1, 1}, {1, 1}}, 83}},  // Depthwise.
      {{1, 112, 8, 9}, {112, 1, 5, 2}, {{{2, 1}, {1, 2}, {0, 0}, {0, 0}}, 112}},
      {{1, 3, 700}, {3, 1, 600}, {{{7}, {1}, {0}, {0}}, 3}},
      {{1, 1, 5, 6}, {3, 1, 2, 3}, {{{1, 1}, {1, 2}, {0, 0}, {0, 0}}}},
      {{1, 600, 4, 4}, {5, 600, 3, 3}, {{{1, 1}, {1, 1}, {1, 0}, {0, 1}}}},
      {{1, 2, 1, 1}, {3, 2, 3, 3}, {{{1, 1}, {1, 1}, {4, 4}, {4, 4}}}},
      {{2, 4, 5, 6, 7}, {6, 2, 2, 3, 2}, {{{1, 2, 1}, {2, 1, 1}, {1, 1, 0}, {0, 1, 2}}, 2}},
      {{0, 3, 5}, {2, 3, 3}, {{{1}, {1}, {1}, {1}}}},
      {{2, 0, 5}, {2, 0, 3}, {{{1}, {1}, {1}, {1}}}},
      {{2, 3, 5}, {0, 3, 3}, {{{1}, {1}, {1}, {1}}}},
      {{2, 3, 0}, {2, 3, 1}, {{{1}, {1}, {1}, {1}}}},
  };
  size_t turn = 0;
  for (const auto& [input, shape, op] : cases) {
    Axes order = all_axes(input.size());
    for (const std::string_view layout : {"channels first", "channels last"}) {
      for (int i = 0; i < 2; ++i) {
        const Weights& weights = kWeights[turn++ % std::size(kWeights)];
        SCOPED_TRACE(text("{} by {}, {}, {}", input, shape, weights.name(), layout));
        Graph graph;
        const Value x = laid_out(graph, input, order);
        graph.output("y", conv(x, weights.add_to(graph, shape), op));
        expect_like_reference(graph, for_depth(element_count(trailing(shape, 1))));
      }
      std::rotate(order.begin() + 1, order.begin() + 2, order.end());
    }
  }
}

TEST(WinogradKernel, MatchesTheReferenceWithRaggedTilesAndAnyPadding) {
  const std::tuple<Extents, int64_t, Shape, Shape> cases[] = {
      {{1, 32, 14, 14}, 32, {1, 1}, {1, 1}},
      {{2, 48, 15, 19}, 70, {0, 0}, {0, 0}},
      {{1, 32, 7, 69}, 33, {3, 0}, {0, 2}},
      {{1, 16, 8, 161}, 16, {1, 1}, {1, 1}},
  };
  Random random(1);
  for (const auto& [image, outputs, before, after] : cases) {
    Graph graph;
    const Value w = graph.constant(random_tensor(random, f32, {outputs, image[1], 3, 3}));
    const Value y =
        conv(graph.input("x", {f32, shape_of(image)}), w, {{{1, 1}, {1, 1}, before, after}});
    graph.output("y", relu(y + graph.input("residual", y.type())));
    EXPECT_THAT(steps_of(graph), testing::Contains("winograd"));
    // Sums here are about 6, and the transforms lose up to a hundred ULP of that.
    expect_like_reference(graph, {2e-4, 0});
  }
}

TEST(PoolKernel, MatchesTheReferenceInEitherLayout) {
  struct Case {
    Extents input;
    Extents window;
    Sliding sliding;
    Shape overhang;
  };
  const Case cases[] = {
      {{2, 1, 9}, {3}, {{2}, {1}, {1}, {1}}},
      {{1, 40, 300}, {4}, {{1}, {2}, {3}, {2}}},
      {{1, 17, 12, 11}, {3, 3}, {{2, 2}, {1, 1}, {1, 1}, {1, 1}}},
      {{1, 3, 5, 6}, {2, 3}, {{2, 2}, {1, 1}, {0, 0}, {0, 0}}, {1, 1}},
      {{1, 5000, 2, 2}, {2, 2}, {{1, 1}, {1, 1}, {0, 0}, {0, 0}}},
      {{1, 2, 3}, {1}, {{1}, {1}, {2}, {2}}},
      {{2, 3, 4, 5, 6}, {2, 2, 3}, {{1, 2, 3}, {2, 1, 1}, {1, 0, 1}, {0, 1, 1}}},
      {{0, 3, 4}, {2}, {{1}, {1}, {0}, {0}}},
  };
  for (const auto& [input, window, sliding, overhang] : cases) {
    Axes order = all_axes(input.size());
    for (const std::string_view layout : {"channels first", "channels last"}) {
      SCOPED_TRACE(text("{} by {}, {}", input, window, layout));
      Graph graph;
      const Value x = laid_out(graph, input, order);
      for (size_t kind = 0; kind < Pool::kKinds.size(); ++kind) {
        graph.output(std::string(Pool::kKinds[kind]),
                     pool(x, {static_cast<Pool::Kind>(kind), window, sliding, overhang}));
      }
      expect_like_reference(graph, kMean);
      std::rotate(order.begin() + 1, order.begin() + 2, order.end());
    }
  }
}

Graph attention_graph(const std::vector<Shape>& shapes, Attention::Zeros zeros = {}) {
  Graph graph;
  std::vector<Value> operands;
  for (const Shape& shape : shapes) {
    operands.push_back(graph.input(text("x{}", operands.size()), {f32, shape}));
  }
  graph.output("y", graph.add(Attention{0.6, zeros}, operands));
  return graph;
}

TEST(AttentionKernel, MatchesTheReferenceWithEveryKindOfBias) {
  const std::vector<Shape> cases[] = {
      {{1, 1}, {1, 1}, {1, 1}},
      {{2, 3, 25, 8}, {2, 3, 17, 8}, {2, 3, 17, 20}},
      {{2, 5, 8}, {2, 1100, 8}, {2, 1100, 70}, {5, 1100}},
      {{9, 8}, {1100, 8}, {1100, 70}, {9, 1100}},
      {{400, 4}, {30, 4}, {30, 1}},
      {{2, 3, 5, 8}, {2, 1, 9, 8}, {2, 1, 9, 8}, {2, 1, 1, 9}},
      {{5, 8}, {3, 9, 8}, {9, 4}, {2, 1, 5, 9}},
      {{2, 5, 8}, {2, 9, 8}, {2, 9, 4}, {5, 1}},
      {{2, 5, 8}, {2, 9, 8}, {2, 9, 4}, {9}},
      {{2, 5, 8}, {2, 9, 8}, {2, 9, 4}, {}},
      {{5, 8}, {0, 8}, {0, 4}},
      {{0, 8}, {9, 8}, {9, 4}},
      {{5, 0}, {9, 0}, {9, 4}},
  };
  for (const std::vector<Shape>& shapes : cases) {
    SCOPED_TRACE(joined(shapes));
    expect_like_reference(attention_graph(shapes), kMean);
  }
}

TEST(AttentionKernel, SurvivesMaskedBlocksAndGivesNaNForAMaskedRow) {
  constexpr int64_t kKeys = 1200;
  const Range visible[] = {{0, 3}, {600, 610}, {kKeys - 1, kKeys}, {0, 0}};
  const Graph graph = attention_graph({{12, 8}, {kKeys, 8}, {kKeys, 2}, {12, kKeys}});
  const Tensors inputs = random_inputs(graph);
  for_each_index({12, kKeys}, [&](const Extents& at) {
    const bool is_visible = at[1] >= visible[at[0] % 4].begin && at[1] < visible[at[0] % 4].end;
    inputs[3].data<float>()[at[0] * kKeys + at[1]] = is_visible ? 0 : -kInf;
  });
  const Tensors expected = run_reference(graph, inputs);
  EXPECT_TRUE(std::isfinite(expected[0].data<float>()[5]));
  EXPECT_TRUE(std::isnan(expected[0].data<float>()[6]));
  expect_on_cpu(graph, inputs, expected, kMean);
}

TEST(AttentionKernel, ClearsHiddenRowsOrAllThatAreNaNOnRequest) {
  for (const auto zeros : {Attention::Zeros::hidden, Attention::Zeros::nans}) {
    const Graph graph = attention_graph({{4, 8}, {2, 8}, {2, 1}, {4, 2}}, zeros);
    const Tensors inputs = random_inputs(graph);
    std::ranges::copy(std::array<double, 8>{0, -kInf, -kInf, -kInf, kInf, 0, 0, NAN},
                      inputs[3].data<float>());
    const Tensors expected = run_reference(graph, inputs);
    const auto spoiled = testing::NanSensitiveFloatEq(zeros == Attention::Zeros::nans ? 0 : NAN);
    EXPECT_THAT(std::span(expected[0].data<float>(), 4),
                testing::ElementsAre(inputs[2].data<float>()[0], 0, spoiled, spoiled));
    expect_on_cpu(graph, inputs, expected, kMean);
  }
}

TEST(AttentionKernel, PassesOverHiddenKeys) {
  for (const auto& [queries, keys, window] : std::vector<std::array<int64_t, 3>>{
           {1, 300, 70}, {5, 200, 1}, {150, 150, 150}, {60, 1300, 90}}) {
    SCOPED_TRACE(text("{} queries, {} keys", queries, keys));
    const GpuSample on_gpus(queries, 60);
    const Graph graph = attention_graph({{queries, 6}, {keys, 6}, {keys, 5}, {queries, keys}},
                                        Attention::Zeros::hidden);
    const Tensors inputs = random_inputs(graph);
    for_each_index({queries, keys}, [&](const Extents& at) {
      const int64_t age = at[0] + (keys - queries) / 2 - at[1];
      if (age < 0 || age >= window || at[0] == 3)
        inputs[3].data<float>()[at[0] * keys + at[1]] = -kInf;
    });
    const Tensors expected = run_reference(graph, inputs);
    expect_on_cpu(graph, inputs, expected, kMean);
    expect_on_cpu(graph, inputs, expected, {3e-2}, {Precision::bf16});
    inputs[2].data<float>()[5 * keys - 1] = NAN;
    if (queries < keys) {
      EXPECT_TRUE(agree(run(graph, inputs), expected, kMean));
    }
  }
}

TEST(AttentionKernel, DecodesFromACacheInF16ThatHeadsShare) {
  for (const auto& [heads, queries, keys, size] : std::vector<std::array<int64_t, 4>>{
           {3, 1, 70, 40}, {9, 1, 33, 16}, {2, 4, 9, 1}, {2, 1, 1, 5}}) {
    const GpuSample on_gpus(heads, 9);
    const Graph graph = parse(text(
        "%q = input(name=q, type=f32[2, {0}, {1}, {3}]); %c = input(name=c, type=f16[{2}, 2, 1, "
        "{3}]);"
        "%d = input(name=d, type=f16[2, 1, {2}, {3}]); %b = input(name=b, type=f32[{0}, {1}, {2}]);"
        "%w = cast(%c, to=f32); %k = transpose(%w, order=[1, 2, 0, 3]); %v = cast(%d, to=f32);"
        "%y = attention(%q, %k, %v, %b, scale=0.3); output y = %y",
        heads, queries, keys, size));
    EXPECT_THAT(steps_of(graph), testing::ElementsAre("attention"));
    expect_like_reference(graph, kMean);
  }
}

TEST(GatherKernel, KeepsTheOrderOfItsTablesAxes) {
  for (const int axis : {0, 1, 2}) {
    SCOPED_TRACE(axis);
    const Graph graph =
        parse(text("%x = input(name=x, type=f32[10, 12, 70]); %i = input(name=i, type=i32[30]);"
                   "%t = transpose(%x, order=[2, 0, 1]); %g = gather(%t, %i, axis={});"
                   "%y = transpose(%g, order=[1, 2, 0]); output y = %y",
                   axis));
    EXPECT_THAT(steps_of(graph), testing::ElementsAre("gather"));
    expect_like_reference(graph, kSameBits);
  }
}

TEST(GatherKernel, CopiesSlicesAlongAnyAxis) {
  for (const int axis : {0, 1, 2}) {
    SCOPED_TRACE(axis);
    expect_like_reference(
        parse(text("%x = input(name=x, type=f16[10, 12, 70]); %i = input(name=i, type=i32[9, 30]);"
                   "%y = gather(%x, %i, axis={}); output y = %y",
                   axis)),
        kSameBits);
  }
}

TEST(GatherKernel, NamesTheSourceOpOfAnIndexOutOfRange) {
  const Graph graph = parse(
      "%x = input(name=x, type=f32[4, 2]); %i = input(name=i, type=i64[2]);"
      "%lookup = gather(%x, %i, axis=0); %y = neg(%lookup); output y = %y");
  for (const int64_t index : {int64_t{4}, int64_t{-5}, INT64_MAX, INT64_MIN}) {
    const Tensors inputs = {random_inputs(graph)[0], integers({2}, {0, index})};
    for (const Device* device : {&cpu_device(), &reference_device()}) {
      EXPECT_THAT([&] { run(graph, inputs, *device); },
                  fails_with(text("gather \"lookup\": the index {} is out of range", index)));
    }
  }
}

}  // namespace
}  // namespace pippin::test
