// Depthwise conv, alone and in a bottleneck, and the planar and blocked kernels, against the
// reference.

#include "ops/ops.h"
#include "support/models.h"
#include "support/opencl.h"

namespace pippin::test {
namespace {

using testing::Contains;

Value random_constant(Graph& graph, Random& random, const Extents& shape,
                      DType dtype = DType::f32) {
  return widen(graph.constant(random_tensor(random, dtype, shape)));
}

TEST(DepthwiseKernel, MatchesTheReferenceForEveryTile) {
  Random random(1);
  for (int turn = 0; turn < 40; ++turn) {
    const int64_t window = 1 + turn % 8;
    const int64_t step = 1 + turn / 8 % 2;
    const int64_t dilation = turn >= 32 ? 2 : 1;
    const int64_t channels = random.between(2, 50);
    const int64_t width = dilation * window + random.between(0, 40);
    const auto padding = [&] {
      return Shape{1, turn < 16 ? window / 2 : random.between(0, window + 1)};
    };
    const Conv op{{{2, step}, {1, dilation}, padding(), padding()}, channels};
    SCOPED_TRACE(text("turn {}: {} channels, {} wide", turn, channels, width));

    Graph graph;
    const Value x =
        transpose(graph.input("x", {DType::f32, {2, 3, width, channels}}), {0, 3, 1, 2});
    const Value y = conv(x, random_constant(graph, random, {channels, 1, 2, window}), op);
    graph.output(
        "y", transpose(relu(y + random_constant(graph, random, {channels, 1, 1})), {0, 2, 3, 1}));
    EXPECT_THAT(steps_of(graph), Contains("depthwise"));
    expect_like_reference(graph, {5e-6});
  }
}

/// Few channels and many pixels, with any window.
struct PlanarCase {
  Shape input;
  Extents window;
  Sliding sliding;

  PlanarCase(Random& random, int rank, int64_t channels) : input{random.between(1, 2), channels} {
    for (int a = 0; a < rank; ++a) {
      const int64_t stride = random.between(1, 3);
      window.push_back(random.between(2, rank == 3 ? 3 : 4));
      sliding.strides.push_back(stride);
      sliding.dilations.push_back(random.between(1, 2));
      sliding.before.emplace_back(random.between(0, 1));
      sliding.after.emplace_back(random.between(0, 1));
      input.emplace_back(7 + stride * (a + 1 < rank
                                           ? random.between(1, 12 / rank)
                                           : random.between(40, 60) * (rank == 1 ? 30 : 1)));
    }
  }
};

TEST(PlanarKernel, ConvolvesLikeTheReference) {
  Random random(2);
  int planar = 0;
  for (const int64_t outputs : {1, 2, 3, 4, 5, 6, 7, 17}) {
    for (int rank = 1; rank <= 3; ++rank) {
      const int64_t groups = random.between(1, outputs < 4 ? 3 : 1);
      const int64_t inputs = random.between(1, 2);
      const PlanarCase layer(random, rank, groups * inputs);
      Extents shape{groups * outputs, inputs};
      for (const int64_t size : layer.window) shape.push_back(size);
      SCOPED_TRACE(text("{} by {}", layer.input, shape));

      Graph graph;
      const Value weights =
          random_constant(graph, random, shape, rank == 2 ? DType::f16 : DType::f32);
      const Value y =
          conv(graph.input("x", {DType::f32, layer.input}), weights, {layer.sliding, groups});
      graph.output("y", relu(y + graph.input("residual", y.type())));
      planar += steps_of(graph) == std::vector<std::string>{"planar"};
      expect_like_reference(graph, {1e-5});
    }
  }
  EXPECT_GE(planar, 20);
}

TEST(PlanarKernel, PoolsLikeTheReference) {
  Random random(3);
  int planar = 0;
  for (int turn = 0; turn < 18; ++turn) {
    const PlanarCase layer(random, 1 + turn % 3, random.between(1, 3));
    SCOPED_TRACE(text("{} by {}", layer.input, layer.window));
    Graph graph;
    const Pool op{static_cast<Pool::Kind>(turn / 3 % 3), layer.window, layer.sliding};
    graph.output("y", pool(graph.input("x", {DType::f32, layer.input}), op));
    planar += steps_of(graph) == std::vector<std::string>{"planar"};
    expect_like_reference(graph, {3e-6});
  }
  EXPECT_GE(planar, 15);
}

TEST(BlockedKernel, SlidesLikeTheReference) {
  Random random(4);
  int blocked = 0;
  for (int turn = 0; turn < 48; ++turn) {
    const GpuSample sample(turn, 24);
    const int rank = 1 + turn % 3;
    const int64_t channels = random.between(16, 40);
    Shape input{random.between(1, 2), channels};
    Extents window;
    Sliding sliding;
    for (int a = 0; a < rank; ++a) {
      window.push_back(random.between(rank == 1 ? 5 : 2, rank == 3 ? 3 : 7));
      sliding.strides.push_back(random.between(1, 3));
      sliding.dilations.push_back(random.between(1, 2));
      sliding.before.emplace_back(random.between(0, turn % 4 == 0 ? 9 : 1));
      sliding.after.emplace_back(random.between(0, turn % 4 == 0 ? 9 : 1));
      input.emplace_back(2 * window.back() + random.between(0, a == 0 ? 60 / rank : 3));
    }
    SCOPED_TRACE(text("turn {}: {} by {}", turn, input, window));

    Graph graph;
    const Value x = graph.input("x", {DType::f32, input});
    if (turn % 4 == 0) {
      Extents shape{channels, 1};
      for (const int64_t size : window) shape.push_back(size);
      const Value y = conv(x, random_constant(graph, random, shape), {sliding, channels});
      graph.output("y", relu(y + graph.input("residual", y.type())));
    } else {
      graph.output("y", pool(x, {static_cast<Pool::Kind>(turn % 4 - 1), window, sliding}));
    }
    blocked += steps_of(graph) == std::vector<std::string>{"blocked"};
    expect_like_reference(graph, {1e-5});
  }
  EXPECT_GE(blocked, 36);
}

Bindings images(int64_t n, int64_t h, int64_t w) { return {{"n", n}, {"h", h}, {"w", w}}; }

struct Block {
  bool expands;
  bool projects;
  int64_t channels;  // Between the stages.
  Sliding sliding;
  Value (*activation)(Value);
};

/// Its sizes are symbols, so it might be large enough to gain by being joined.
Graph graph_of(const Block& block) {
  constexpr int64_t kOuter = 20;
  Random random(block.channels);
  Graph graph = parse(
      text("%x = input(name=x, type=f32[n, {}, h, w])", block.expands ? kOuter : block.channels));
  const auto layer = [&](Value x, const Extents& weights, const Conv& op, DType dtype) {
    return conv(x, random_constant(graph, random, weights, dtype), op) +
           random_constant(graph, random, {weights[0], 1, 1});
  };
  const Conv pointwise{{{1, 1}, {1, 1}, {0, 0}, {0, 0}}};
  const Value x = graph.inputs()[0];
  Value y = x;
  if (block.expands)
    y = block.activation(layer(y, {block.channels, kOuter, 1, 1}, pointwise, DType::f16));
  y = block.activation(
      layer(y, {block.channels, 1, 3, 3}, {block.sliding, block.channels}, DType::f32));
  if (block.projects) y = layer(y, {kOuter, block.channels, 1, 1}, pointwise, DType::f32);
  graph.output("y", y.shape() == x.shape() ? y + x : y);
  return graph;
}

TEST(BottleneckKernel, MatchesTheReferenceWithOrWithoutEitherEnd) {
  const Sliding same{{1, 1}, {1, 1}, {1, 1}, {1, 1}};
  const auto in_registers = [](Value x) { return relu(x); };
  const auto as_program = [](Value x) { return apply(Fn::tanh, x) * x; };
  const Block blocks[] = {
      {true, true, 96, same, in_registers},
      {true, true, 70, {{2, 2}, {1, 1}, {1, 1}, {0, 0}}, as_program},
      {true, false, 33, {{5, 1}, {2, 3}, {7, 0}, {9, 4}}, in_registers},
      {false, true, 20, same, as_program},
  };
  for (const Block& block : blocks) {
    const Graph graph = graph_of(block);
    for (const Bindings& sizes : {images(2, 13, 17), images(1, 5, 50), images(0, 4, 4)}) {
      SCOPED_TRACE(text("{} channels, {} wide", block.channels, sizes.at("w")));
      EXPECT_EQ(std::ranges::count(steps_of(graph, sizes), "bottleneck"), sizes.at("n") > 0);
      expect_like_reference(graph, {1e-4}, sizes);
    }
  }
}

TEST(BottleneckKernel, LeavesOutAValueThatIsNeededElsewhere) {
  Graph graph =
      graph_of({true, false, 16, {{1, 1}, {1, 1}, {1, 1}, {1, 1}}, [](Value x) { return x; }});
  for (const Value node : graph.nodes()) {
    if (node.as<Conv>() && node.as<Conv>()->groups > 1) graph.output("expanded", node.operand(0));
  }
  EXPECT_THAT(steps_of(graph, images(1, 9, 9)), testing::Not(Contains("bottleneck")));
}

}  // namespace
}  // namespace pippin::test
