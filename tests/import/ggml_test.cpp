// What the cases of `pippin ops` don't reach: memory that nodes share, awkward blocks, experts that
// are unevenly used, and numbers of tokens that vary.

#include "import/ggml/blocks.h"
#include "import/ggml/translation.h"
#include "import/ggml/weights.h"
#include "ops/experts.h"
#include "ops/ops.h"
#include "passes/passes.h"
#include "runtime/session.h"
#include "support/models.h"
#include "support/opencl.h"
#include "tools/ops/case_graph.h"

namespace pippin::test {
namespace {

using ggml::ElementType;
using testing::ElementsAre;
using Ref = CaseGraph::Ref;

const ElementType& f32() { return ElementType::named("f32"); }

/// Nodes over memory of their own.
struct Nodes : CaseGraph {
  Ref holding(const ElementType& type, const ggml::PerAxis& ne, const std::vector<double>& values) {
    const Ref added = leaf(type, ne);
    tensors.back().data =
        kept.emplace_back(tensor_of(type.stored, added->shape(), values)).data<std::byte>();
    return added;
  }

  /// Returns the kernel of each step.
  std::vector<std::string> run() {
    for (ggml::Tensor& tensor : tensors) {
      if (tensor.data || tensor.view_src) continue;
      tensor.data = kept.emplace_back(DType::u8, Extents{tensor.byte_count()}).data<std::byte>();
    }
    const ggml::Translation translation = ggml::translate(nodes);
    std::vector<TensorView> from;
    std::vector<TensorView> to;
    for (const ggml::Port& input : translation.inputs) from.push_back(input.view());
    for (const ggml::Port& output : translation.outputs) to.push_back(output.view());
    std::vector<std::string> steps;
    const auto model = compile(translation.graph);
    Session(*model).run(from, to, [&](const Step& step, const Frame& frame) {
      steps.emplace_back(step.kernel);
      step.run(frame);
    });
    return steps;
  }

  Tensors kept;
};

std::vector<double> values_of(Ref tensor) { return elements_of<double>(tensor->view()); }

TEST(GgmlMemory, AViewSeesTheWritesBeforeItAndNoOthers) {
  Nodes graph;
  const Ref cache = graph.holding(f32(), {3, 3, 1, 1}, {1, 2, 3, 4, 5, 6, 7, 8, 9});
  const Ref row = graph.holding(f32(), {3, 1, 1, 1}, {10, 20, 30});
  const Ref place = graph.holding(ElementType::named("i64"), {1, 1, 1, 1}, {1});
  const Ref corner = graph.permute(graph.view(cache, {2, 2, 1, 1}, 16), {1, 0, 2, 3});
  graph.op = "NEG";
  const Ref before = graph.node(f32(), corner->ne, {corner});
  graph.op = "SET_ROWS";
  graph.node_into(cache, {row, place, cache});
  graph.op = "NEG";
  const Ref after = graph.node(f32(), corner->ne, {corner});
  graph.node_into(corner, {corner});
  const Ref top = graph.view(cache, {3, 1, 1, 1});
  graph.node_into(top, {top});
  graph.run();
  EXPECT_THAT(values_of(before), ElementsAre(-5, -8, -6, -9));
  EXPECT_THAT(values_of(after), ElementsAre(-20, -8, -30, -9));
  EXPECT_THAT(values_of(cache), ElementsAre(-1, -2, -3, 10, -20, -30, 7, -8, -9));
}

TEST(GgmlMemory, AViewOfAResultMayRepeatItsRows) {
  Nodes graph;
  graph.op = "NEG";
  const Ref x = graph.holding(f32(), {2, 3, 1, 1}, {1, 2, 3, 4, 5, 6});
  const ggml::Tensor repeated{.type = &f32(),
                              .ne = {2, 2, 1, 1},
                              .nb = {4, 0, 24, 24},
                              .view_src = graph.node(f32(), x->ne, {x}),
                              .view_offs = 8};
  const Ref y = graph.node(f32(), repeated.ne, {&repeated});
  graph.run();
  EXPECT_THAT(values_of(y), ElementsAre(3, 4, 3, 4));
}

TEST(GgmlMemory, ACacheIsUpdatedInPlace) {
  Nodes graph;
  const Ref cache = graph.holding(f32(), {2, 2, 2, 1}, {1, 2, 3, 4, 5, 6, 7, 8});
  ggml::Tensor reshaped = ggml::Tensor::dense(f32(), {2, 4, 1, 1});
  reshaped.view_src = cache;
  graph.op = "SET_ROWS";
  graph.node_into(&reshaped,
                  {graph.holding(f32(), {2, 1, 1, 1}, {10, 20}),
                   graph.holding(ElementType::named("i64"), {1, 1, 1, 1}, {1}), &reshaped});
  graph.op = "NEG";
  const Ref used = graph.node(f32(), {2, 2, 1, 1}, {graph.view(cache, {2, 2, 1, 1})});
  EXPECT_THAT(graph.run(), testing::Not(testing::Contains("copy")));
  EXPECT_THAT(values_of(used), ElementsAre(-1, -2, -10, -20));
  EXPECT_THAT(values_of(cache), ElementsAre(1, 2, 10, 20, 5, 6, 7, 8));
}

TEST(GgmlMemory, TranslationsShareTheirWeights) {
  std::array<std::byte, 128> bytes{};
  for (const char* name : {"f16", "q4_0"}) {
    ggml::Weights weights;
    ggml::Tensor tensor = ggml::Tensor::dense(ElementType::named(name), {32, 2, 1, 1});
    tensor.data = bytes.data();
    tensor.weights = &weights;
    ggml::Tensor node = ggml::Tensor::dense(f32(), tensor.ne);
    node.op = "NEG";
    node.src = {&tensor};
    const auto storage = [&] {
      return ggml::translate(std::array<Ref, 1>{&node})
          .graph.nodes()[0]
          .as<Constant>()
          ->value.storage;
    };
    EXPECT_EQ(storage(), storage()) << name;
  }
}

TEST(GgmlMemory, ARowOutOfRangeIsAnError) {
  for (const double index : {-1, 2}) {
    Nodes graph;
    graph.op = "GET_ROWS";
    graph.node(f32(), {1, 1, 1, 1},
               {graph.holding(f32(), {1, 2, 1, 1}, {1, 2}),
                graph.holding(ElementType::named("i32"), {1, 1, 1, 1}, {index})});
    EXPECT_THAT([&] { graph.run(); }, fails_with("out of range"));
  }
}

TEST(GgmlBlocks, WeightsReachAProductStillCompressed) {
  for (const ElementType& type : ggml::all_types()) {
    if (!type.known_layout) continue;
    SCOPED_TRACE(type.name);
    const Tensor blocks(DType::u8, {64, 256 / type.block_size, type.block_bytes});
    std::memset(blocks.data(), 0x21, blocks.byte_count());
    Graph graph;
    const Value weights = ggml::CompressedWeights(type, blocks).add_to(graph);
    graph.output("y", matmul(graph.input("x", {DType::f32, {8, 256}}), transpose(weights)));
    EXPECT_THAT(steps_of(graph), ElementsAre(testing::StartsWith("matmul")));
  }
}

TEST(GgmlBlocks, WeightsWithAScaleOfZeroKeepTheirMinimum) {
  std::vector<int> block(20, 0x73);
  block[0] = block[1] = block[2] = 0;
  block[3] = 0x45;  // 5.
  Graph graph;
  const ggml::CompressedWeights weights(ElementType::named("q4_1"),
                                        tensor_of(DType::u8, {1, 1, 20}, block));
  graph.output("y", weights.add_to(graph));
  EXPECT_TRUE(agree(run(graph, {})[0], floats({1, 32}, std::vector<double>(32, 5))));
}

TEST(GgmlBlocks, QuantisingKeepsZerosAndSurvivesWhatIsNotFinite) {
  const std::array<double, 6> fills = {0, 1e-42, 3e38, kInf, -kInf, kNaN};
  std::vector<double> values;
  for (const double fill : fills) values.insert(values.end(), 128, fill);
  for (const char* name :
       {"q1_0", "q2_0", "q4_0", "q4_1", "q5_0", "q5_1", "q8_0", "iq4_nl", "mxfp4", "nvfp4"}) {
    const ElementType& type = ElementType::named(name);
    Graph graph;
    const Value x = graph.input("x", {DType::f32, {6, 128}});
    graph.output("y", narrow(decode(type, encode(type, x)), 0, 0, 2));
    const Tensor y = run(graph, {floats({6, 128}, values)})[0];
    EXPECT_THAT(elements_of<double>(y), testing::Each(testing::DoubleNear(0, 1e-30))) << name;
  }
}

Graph five_experts() {
  return parse(
      "%x = input(name=x, type=f32[n, 3]); %w = input(name=w, type=f32[5, 3, 70]); %i = "
      "input(name=i, type=i64[n]);"
      "%y = expert_matmul(%x, %w, %i); output y = %y");
}

Tensors with_ids(const Graph& graph, const std::vector<int>& ids) {
  Tensors inputs = random_inputs(graph, {{"n", std::ssize(ids)}});
  inputs[2] = tensor_of(DType::i64, {std::ssize(ids)}, ids);
  return inputs;
}

TEST(Experts, TakeAnyShareOfAnyNumberOfRows) {
  const WithoutGpus to_be_quick(!is_thorough());
  const Graph graph = five_experts();
  const Graph by_row = parse(
      "%x = input(name=x, type=f32[n, 3]); %w = input(name=w, type=f32[5, 3, 70]); %i = "
      "input(name=i, type=i64[n]);"
      "%m = gather(%w, %i, axis=0); %r = reshape(%x, shape=[n, 1, 3]); %p = matmul(%r, %m);"
      "%y = reshape(%p, shape=[n, 70]); output y = %y");
  std::vector<int> lopsided(41, 3);
  std::iota(lopsided.begin() + 9, lopsided.begin() + 14, 0);
  for (const std::vector<int>& ids : {{}, {4}, {2, 2, 2}, {4, 3, 2, 1, 0, 4}, lopsided}) {
    const Tensors inputs = with_ids(graph, ids);
    const Tensors expected = run_reference(by_row, inputs);
    EXPECT_TRUE(agree(run_reference(graph, inputs), expected));
    expect_on_cpu(graph, inputs, expected, {3e-5});
  }
}

TEST(Experts, AnIdOutOfRangeIsAnError) {
  const WithoutGpus to_be_quick(!is_thorough());
  const Graph graph = five_experts();
  std::vector<const Device*> devices = {&cpu_device(), &reference_device()};
  for (const Device* device : gpu_devices()) devices.push_back(device);
  for (const Device* device : devices) {
    for (const int id : {-1, 5}) {
      EXPECT_THAT([&] { run(graph, with_ids(graph, {0, id}), *device); },
                  fails_with(text("the index {} is out of range for an axis of size 5", id)));
    }
  }
}

TEST(Experts, OnlyThoseInUseAreExpanded) {
  constexpr int64_t kDepth = 256;
  constexpr int64_t kColumns = 24;
  std::vector<std::byte> bytes(16 * kDepth * kColumns * 2);
  const auto largest_floats = [](const Graph& graph) {
    int64_t largest = 0;
    for (const Value node : graph.nodes()) {
      if (node.dtype() == DType::f32 && !node.as<Constant>())
        largest = std::max(largest, element_count(node.shape()).value());
    }
    return largest;
  };
  for (const char* name : {"f16", "q4_K", "mxfp4"}) {
    for (const bool is_held : {false, true}) {
      SCOPED_TRACE(text("{}, {}", name, is_held ? "held" : "fed"));
      ggml::Weights weights;
      CaseGraph nodes;
      nodes.op = "MUL_MAT_ID";
      const Ref experts = nodes.leaf(ElementType::named(name), {kDepth, kColumns, 16, 1});
      nodes.tensors.back().data = bytes.data();
      nodes.tensors.back().weights = is_held ? &weights : nullptr;
      nodes.node(f32(), {kColumns, 2, 1, 1},
                 {experts, nodes.leaf(f32(), {kDepth, 1, 1, 1}),
                  nodes.leaf(ElementType::named("i32"), {2, 1, 1, 1})});
      const auto graph = [&] { return simplify(ggml::translate(nodes.nodes).graph); };
      const Graph decomposed = expand(graph(), [](Value) { return false; });
      EXPECT_EQ(largest_floats(decomposed), 2 * kDepth * kColumns);
      if (!is_held) continue;
      EXPECT_THAT(compile(graph())->program().last_stage().compiled->kernels(),
                  ElementsAre(testing::Field(&KernelInfo::name, "experts")));
    }
  }
}

TEST(DeltaRule, IsOneStepForAnyNumberOfTokens) {
  const Graph graph = parse(
      "%k = input(name=k, type=f32[2, n, 3, 5]); %v = input(name=v, type=f32[2, n, 3, 4]);"
      "%beta = input(name=beta, type=f32[2, n, 3]); %state = input(name=state, type=f32[2, 3, 4, "
      "5]);"
      "%y = delta_rule(%k, %k, %k, %v, %beta, %state); output y = %y");
  for (const int64_t tokens : {0, 1, 2}) expect_like_reference(graph, {1e-4}, {{"n", tokens}});
  EXPECT_THAT(steps_of(graph, {{"n", 300}}), ElementsAre("delta_rule"));
}

}  // namespace
}  // namespace pippin::test
