// Running in bands, and the CPU's search for a way to keep to a memory limit.

#include "devices/cpu/cpu_device.h"
#include "devices/cpu/kernel_set.h"
#include "ir/printer.h"
#include "ops/conv_transpose.h"
#include "ops/ops.h"
#include "passes/bands.h"
#include "passes/substitute.h"
#include "runtime/arguments.h"
#include "runtime/session.h"
#include "support/opencl.h"
#include "support/random_graph.h"

namespace pippin::test {
namespace {

/// With every value dissolved that can be.
std::optional<Graph> in_bands(const Graph& graph, Random& random) {
  const FusionRules rules{[](Value, auto) { return false; }, [](Value, size_t) { return false; }};
  const BandOptions options{1, random.pick({16, 200}), random.one_in(2), random.pick({1, 4})};
  const auto bands = Bands::plan(graph, fuse(graph, rules), options);
  return bands ? std::optional(bands->build()) : std::nullopt;
}

TEST(Bands, ChangeNoBitOfARandomGraph) {
  int banded = 0;
  for (uint64_t seed = 0; seed < 600; ++seed) {
    const auto [graph, inputs] = random_graph(seed % 3 == 0 ? Menu::exact : Menu::layers, seed);
    Random random(seed);
    const auto bands = in_bands(
        substituted(graph, substitution_of(check_inputs(graph, views_of(inputs)))), random);
    if (!bands) continue;
    ++banded;
    ASSERT_TRUE(agree(run_reference(*bands, inputs), run_reference(graph, inputs)))
        << to_string(graph) << "became\n"
        << to_string(*bands);
    const GpuSample on_gpus(seed / 6, 7);
    if (seed % 6 == 0)
      expect_on_cpu(*bands, inputs, run_reference(graph, inputs), kSameBits, kPassesOff, seed);
  }
  EXPECT_GT(banded, 100);
}

TEST(Bands, KeepTheEdgesOfEveryWindow) {
  int banded = 0;
  for (uint64_t seed = 0; seed < 200; ++seed) {
    Random random(seed);
    Graph graph;
    Value y = graph.input("x", {f32, {1, 1, random.between(70, 90)}});
    for (int layer = 0; layer < 3; ++layer) {
      const int64_t window = random.between(1, 3);
      const auto padding = [&] { return Shape{random.below(window + (random.one_in(8) ? 1 : 0))}; };
      const Sliding sliding{{random.between(1, 2)}, {random.between(1, 2)}, padding(), padding()};
      if (random.one_in(3)) y = pad(y, 2, random.below(9), random.below(9), scalar_like(y, 1));
      y = random.one_in(2)
              ? conv(y, graph.constant(random_tensor(random, f32, {1, 1, window})), {sliding})
              : pool(y, {static_cast<Pool::Kind>(random.below(3)), {window}, sliding, padding()});
    }
    graph.output("y", y);
    const auto bands = in_bands(graph, random);
    if (!bands) continue;
    ++banded;
    const Tensors inputs = random_inputs(graph);
    ASSERT_TRUE(agree(run_reference(*bands, inputs), run_reference(graph, inputs)))
        << to_string(graph);
  }
  EXPECT_GT(banded, 100);
}

struct Outcome {
  Tensors outputs;
  int64_t bytes = 0;
  std::set<std::string> kernels;
};

Outcome run_within(int64_t limit, const Graph& graph, const Tensors& inputs, int threads = 2) {
  const auto model = compile(graph, *make_cpu_device(cpu::best_kernels(), threads, {limit}));
  Outcome outcome;
  outcome.outputs =
      Session(*model).run(views_of(inputs), [&](const Step& step, const Frame& frame) {
        outcome.bytes = std::max(outcome.bytes, frame.scratch - frame.arena + step.scratch_bytes);
        outcome.kernels.emplace(step.kernel);
        step.run(frame);
      });
  return outcome;
}

Value weights_for(Value x, const Extents& shape) {
  Random random(x->id);
  return x.graph().constant(random_tensor(random, f32, shape));
}

Value conv3(Value x, int64_t outputs) {
  const Value w = weights_for(x, {outputs, x.dim(1).value(), 3, 3});
  return relu(conv(x, w, {{{1, 1}, {1, 1}, {1, 1}, {1, 1}}}) * 0.1);
}

Graph unet(const Shape& image) {
  const Sliding halving{{2, 2}, {1, 1}, {0, 0}, {0, 0}};
  Graph graph;
  const Value skip = conv3(conv3(graph.input("x", {f32, image}), 32), 32);
  const Value low = conv3(pool(skip, {Pool::Kind::max, {2, 2}, halving}), 32);
  const Value up =
      conv_transpose(low, weights_for(low, {32, 32, 2, 2}), {}, {halving}, {image[2], image[3]});
  graph.output("y", conv3(conv3(concat({skip, up}, 1), 32), 2));
  return graph;
}

TEST(MemoryLimit, RunsAUNetInHalfOfItsNeedWithTheSameBits) {
  const Graph graph = unet({1, 3, 126, 64});
  const Tensors inputs = random_inputs(graph);
  const Outcome unlimited = run_within(0, graph, inputs);
  const Outcome limited = run_within(unlimited.bytes / 2, graph, inputs);
  EXPECT_LE(limited.bytes, unlimited.bytes / 2);
  EXPECT_THAT(limited.kernels, testing::Contains("winograd"));
  EXPECT_TRUE(agree(limited.outputs, unlimited.outputs));
}

TEST(MemoryLimit, CutsTheRowsOfAFeedForwardLayerOfAnySize) {
  Graph graph;
  const Value x = graph.input("x", {f32, {Dim::symbol("batch"), Dim::symbol("rows"), 16}});
  const Value hidden = softmax(matmul(x, weights_for(x, {16, 256})), -1);
  graph.output("y", x + matmul(hidden, weights_for(hidden, {256, 16})));
  for (const Bindings& sizes :
       {Bindings{{"batch", 1}, {"rows", 1001}}, Bindings{{"batch", 30}, {"rows", 40}}}) {
    const Tensors inputs = random_inputs(graph, sizes);
    const Outcome unlimited = run_within(0, graph, inputs);
    const Outcome limited = run_within(unlimited.bytes / 5, graph, inputs);
    EXPECT_LE(limited.bytes, unlimited.bytes / 5);
    EXPECT_TRUE(agree(limited.outputs, unlimited.outputs));
  }
}

TEST(MemoryLimit, GivesUpThreadsAndThenWinograd) {
  Graph graph;
  const Value stored = graph.input("x", {f32, {1, 32, 64, 64}});
  graph.output("y", conv3(transpose(stored, {0, 3, 1, 2}), 64));
  const Tensors inputs = random_inputs(graph);
  const Outcome unlimited = run_within(0, graph, inputs, 4);

  const Outcome fewer = run_within(unlimited.bytes / 2, graph, inputs, 4);
  EXPECT_LE(fewer.bytes, unlimited.bytes / 2);
  EXPECT_THAT(fewer.kernels, testing::ElementsAre("winograd"));
  EXPECT_TRUE(agree(fewer.outputs, unlimited.outputs));

  const int64_t limit = run_within(0, graph, inputs, 1).bytes - 1;
  const Outcome lean = run_within(limit, graph, inputs, 4);
  EXPECT_LE(lean.bytes, limit);
  EXPECT_THAT(lean.kernels, testing::ElementsAre("conv"));
  EXPECT_TRUE(agree(lean.outputs, unlimited.outputs, {1e-4}));
}

TEST(MemoryLimit, RefusesWithANeedThatIsEnough) {
  const Graph graph = unet({1, 3, 32, 16});
  const Tensors inputs = random_inputs(graph);
  const Outcome unlimited = run_within(0, graph, inputs);
  try {
    run_within(1000, graph, inputs);
    FAIL() << "it ran";
  } catch (const Error& error) {
    const std::string& message = error.message();
    const int64_t need = std::stoll(message.substr(message.find("at least ") + 9));
    EXPECT_LT(need, unlimited.bytes);
    EXPECT_THAT(error.hint(), testing::HasSubstr(std::to_string(unlimited.bytes)));
    EXPECT_TRUE(agree(run_within(need, graph, inputs).outputs, unlimited.outputs, {1e-4}));
  }
}

}  // namespace
}  // namespace pippin::test
