// What the cases of `pippin ops` don't reach: memory that nodes share, and awkward blocks.

#include "import/ggml/blocks.h"
#include "import/ggml/translation.h"
#include "import/ggml/weights.h"
#include "ops/ops.h"
#include "runtime/session.h"
#include "support/models.h"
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

}  // namespace
}  // namespace pippin::test
