// Products that skip zeros, from the zeros of a dense constant and from a masked one.

#include "ops/dequantize.h"
#include "ops/ops.h"
#include "support/opencl.h"

namespace pippin::test {
namespace {

using testing::ElementsAre;

Tolerance for_nonzeros(int64_t depth) { return {1e-6 * static_cast<double>(depth)}; }

/// Whether the element at this row and column is kept.
using Pattern = std::function<bool(Random&, int64_t, int64_t)>;

const Pattern kScattered = [](Random& random, int64_t, int64_t) { return random.one_in(12); };
const Pattern kPatterns[] = {
    kScattered,
    [](Random&, int64_t i, int64_t j) { return Random(i / 4 * 1000 + j / 4).one_in(10); },
    [](Random&, int64_t i, int64_t j) { return (5 * i + 3 * j) % 16 < 2; },
    [](Random&, int64_t i, int64_t) { return i % 13 == 5; },  // Masks that are full or empty.
    [](Random&, int64_t, int64_t) { return false; },
};

/// Its columns count through all axes but the first.
Tensor pruned(Random& random, DType dtype, const Extents& shape, const Pattern& keeps) {
  const Tensor weights = random_tensor(random, dtype, shape);
  const int64_t width = weights.element_count() / shape[0];
  for (int64_t i = 0; i < weights.element_count(); ++i) {
    if (!keeps(random, i / width, i % width))
      write_as(dtype, weights.data(), i, i % 2 ? -0.0 : 0.0);
  }
  return weights;
}

Value masked(Graph& graph, const Tensor& weights) {
  std::vector<float> values;
  std::vector<uint8_t> mask(ceil_div(weights.element_count(), 8));
  for (int64_t i = 0; i < weights.element_count(); ++i) {
    const auto value = read_as<float>(weights.dtype(), weights.data(), i);
    if (value == 0) continue;
    values.push_back(value);
    mask[i / 8] |= 1 << i % 8;
  }
  Compressed tensor =
      Compressed::of(graph.constant(tensor_of(weights.dtype(), {std::ssize(values)}, values)));
  tensor.mask = graph.constant(tensor_of(u8, {std::ssize(mask)}, mask));
  tensor.shape = weights.shape();
  return dequantize(tensor);
}

Value random_weights(Graph& graph, Random& random, const Extents& shape,
                     const Pattern& keeps = kScattered) {
  const Tensor weights = pruned(random, random.pick({f32, f16, bf16}), shape, keeps);
  const bool has_mask = weights.dtype() != bf16 && random.one_in(2);
  return widen(has_mask ? masked(graph, weights) : graph.constant(weights));
}

Value input(Graph& graph, const Shape& shape) {
  return graph.input(text("x{}", graph.inputs().size()), {f32, shape});
}

TEST(SparseWeights, AreReadByMatMulForAnyRows) {
  Random random(1);
  int round = 0;
  for (const int64_t rows : {1, 2, 3, 4, 7, 8, 9, 16, 30, 45, 64, 67, 131, 1, 20}) {
    const int64_t depth = random.between(130, 200);
    const int64_t columns = random.between(70, 140);
    SCOPED_TRACE(text("{} x {} x {}", rows, depth, columns));
    Graph graph;
    const Pattern& keeps = kPatterns[round++ % std::size(kPatterns)];
    const Value weights = random.one_in(2)
                              ? random_weights(graph, random, {depth, columns}, keeps)
                              : transpose(random_weights(graph, random, {columns, depth}, keeps));
    graph.output("y", matmul(input(graph, {Dim::symbol("n"), depth}), weights));
    EXPECT_THAT(steps_of(graph, {{"n", rows}}), ElementsAre("sparse"));
    expect_like_reference(graph, for_nonzeros(depth), {{"n", rows}});
  }
}

TEST(SparseWeights, TakeEpiloguesPairsAndBatches) {
  Random random(2);
  for (const int64_t rows : {0, 1, 19}) {
    Graph graph;
    const Value x = input(graph, {2, Dim::symbol("n"), 128});
    const auto layer = [&](const Extents& shape) {
      const Tensor weights = pruned(random, f32, shape, kScattered);
      return matmul(x, rows == 1 ? masked(graph, weights) : graph.constant(weights));
    };
    const Value biased = layer({2, 128, 80}) + input(graph, {80});
    graph.output("clamped", apply(Fn::max, biased, scalar(graph, f32, 0)));
    graph.output("gated", apply(Fn::silu, layer({128, 70})) * layer({128, 70}));
    if (rows > 0) {
      EXPECT_THAT(steps_of(graph, {{"n", rows}}), ElementsAre("sparse", "sparse"));
    }
    expect_like_reference(graph, for_nonzeros(128), {{"n", rows}});
  }
}

TEST(SparseWeights, AreReadByConv) {
  Random random(3);
  for (int round = 0; round < 8; ++round) {
    const GpuSample on_gpus(round, 3);
    const int64_t groups = random.pick({1, 2});
    const Extents window{random.between(1, 3), random.between(1, 3)};
    const int64_t channels = ceil_div(random.between(130, 170), element_count(window));
    const Sliding sliding{{random.between(1, 2), 1}, {1, random.between(1, 2)}, {1, 2}, {1, 2}};
    const Bindings sizes{{"n", random.between(1, 6)}};
    SCOPED_TRACE(text("{} groups of {} channels, window {}", groups, channels, window));
    Graph graph;
    const Value x = input(graph, {round % 2 + 1, groups * channels, Dim::symbol("n"), round + 1});
    const Value weights = random_weights(
        graph, random, {groups * random.between(64, 80), channels, window[0], window[1]});
    graph.output("y", apply(Fn::tanh, conv(x, weights, {sliding, groups})));
    EXPECT_THAT(steps_of(graph, sizes), ElementsAre("sparse"));
    expect_like_reference(graph, for_nonzeros(170), sizes);
  }
}

TEST(SparseWeights, IgnoreTheInputsThatTheyHaveZerosFor) {
  const WithoutGpus they_multiply_by_zeros;
  Random random(4);
  Graph graph;
  const Tensor weights =
      pruned(random, f32, {128, 96}, [](Random&, int64_t i, int64_t) { return i % 16 == 1; });
  graph.output("y", matmul(input(graph, {Dim::symbol("n"), 128}), graph.constant(weights)));
  for (const int64_t rows : {1, 20}) {
    const Tensors inputs = random_inputs(graph, {{"n", rows}});
    const Tensors expected = run_reference(graph, inputs);
    inputs[0].data<float>()[0] = kNaN;
    inputs[0].data<float>()[2] = kInf;
    expect_on_cpu(graph, inputs, expected, for_nonzeros(128));
  }
}

TEST(SparseWeights, AreNotUsedWhereDenseOnesAreFaster) {
  const auto steps = [](const Extents& shape, const Pattern& keeps) {
    Random random(5);
    Graph graph;
    const Value weights = graph.constant(pruned(random, f32, shape, keeps));
    graph.output("y", matmul(input(graph, {64, shape[0]}), weights));
    return steps_of(graph);
  };
  const Pattern most = [](Random& random, int64_t, int64_t) { return !random.one_in(4); };
  const Pattern three_in_eight = [](Random&, int64_t i, int64_t) { return i % 8 < 3; };
  EXPECT_THAT(steps({256, 128}, three_in_eight), ElementsAre("sparse"));
  EXPECT_THAT(steps({256, 128}, most), ElementsAre("matmul"));
  EXPECT_THAT(steps({4096, 4}, kScattered), ElementsAre("matmul"));
  EXPECT_THAT(steps({8, 2048}, kScattered), ElementsAre("matmul"));
}

TEST(SparseWeights, AreRefusedIfTheMaskKeepsMoreThanThereAre) {
  Random random(6);
  Graph graph;
  Compressed tensor = Compressed::of(masked(graph, pruned(random, f32, {128, 96}, kScattered)));
  tensor.codes = graph.constant(floats({2}, {1, 2}));
  graph.output("y", matmul(input(graph, {32, 128}), dequantize(tensor)));
  EXPECT_THAT([&] { compile(graph); }, fails_with("only 2 are given"));
}

}  // namespace
}  // namespace pippin::test
