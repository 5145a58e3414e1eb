// The libraries against the generated kernels and themselves, on the mock, with some slowed down.

#include <filesystem>

#include "devices/cuda/mock_gpu.h"
#include "ops/ops.h"
#include "runtime/session.h"
#include "support/models.h"
#include "support/setting.h"

namespace pippin::cuda {
namespace {

using namespace test;

constexpr int64_t kSlowMs = 40;

/// Both ends are channels-last, so that cuDNN's way has no kernel in it.
Graph conv_layer() {
  Graph graph;
  Random random(1);
  const Value x = transpose(graph.input("x", {DType::f32, {1, 3, 2}}), {0, 2, 1});
  const Value w = graph.constant(random_tensor(random, DType::f32, {2, 2, 3}));
  graph.output("y", transpose(conv(x, w, {{{1}, {1}, {1}, {1}}}), {0, 2, 1}));
  return graph;
}

Graph attention_layer() {
  Graph graph;
  graph.set_origins({std::make_shared<SourceOp>(SourceOp{"attention", "layer", DType::f16})});
  const Value q = widen(graph.input("q", {DType::f16, {1, 1, 32, 8}}));
  const Value k = widen(graph.input("k", {DType::f16, {1, 1, 2, 8}}));
  const Value y = attention(q, k, k, {}, 0.5);
  // Only what another source op reads is stored narrow.
  graph.set_origins({std::make_shared<SourceOp>(SourceOp{"cast", "end", DType::f16})});
  graph.output("y", cast(y, DType::f16));
  return graph;
}

/// The driver and its modules outlive a test, so the objects that are left are not counted.
class CudaContests : public testing::Test, protected MockControls {
 public:
  ~CudaContests() override {
    std::filesystem::remove_all(folder_);
    EXPECT_EQ(count("misuses"), 0);
    reset();
  }

 protected:
  void slow_down(bool cudnn) {
    set("cudnn ms", cudnn ? kSlowMs : 0);
    set("kernel ms", cudnn ? 0 : kSlowMs);
  }

  static std::shared_ptr<const Executable> load(const Graph& graph) {
    static const auto device =
        gpu::make_device(make_driver(mock_folders(), 0), {.may_narrow = true});
    return compile(graph, *device, {Precision::automatic});
  }

  /// Whether a new session calls cuDNN, and whether it launches a kernel.
  std::pair<bool, bool> calls_of(const Executable& model, const Graph& graph) {
    const int64_t calls = count("cudnnBackendExecute");
    const int64_t launches = count("cuLaunchKernelEx");
    const Tensors inputs = random_inputs(graph);
    EXPECT_TRUE(agree(Session(model).run(views_of(inputs)), run_reference(graph, inputs), {2e-3}));
    return {count("cudnnBackendExecute") > calls, count("cuLaunchKernelEx") > launches};
  }

  void expect_the_faster_to_stay(const Graph& graph) {
    for (const bool cudnn_wins : {true, false}) {
      SCOPED_TRACE(cudnn_wins ? "cuDNN is faster" : "cuDNN is slower");
      const std::pair only_the_winner{cudnn_wins, !cudnn_wins};
      const auto model = load(graph);
      slow_down(!cudnn_wins);
      EXPECT_EQ(calls_of(*model, graph), std::pair(true, true));
      slow_down(cudnn_wins);
      EXPECT_EQ(calls_of(*load(graph), graph), only_the_winner) << "by the disk cache";
      std::filesystem::remove_all(folder_);
      EXPECT_EQ(calls_of(*model, graph), only_the_winner) << "without the disk cache";
    }
  }

 private:
  const std::string folder_ = testing::TempDir() + text("pippin-contests-{}", getpid());
  const Setting cache_{"PIPPIN_CACHE_DIR", folder_.c_str()};
};

TEST_F(CudaContests, AConvStaysWithWhatWasFaster) { expect_the_faster_to_stay(conv_layer()); }
TEST_F(CudaContests, AttentionStaysWithWhatWasFaster) {
  expect_the_faster_to_stay(attention_layer());
}

/// The product is too large for the mock to compute.
TEST_F(CudaContests, AProductOfFixedSizesTakesTheFastestAlgorithmThatWorks) {
  set("idle", 1);
  set("cublas ms", kSlowMs);
  const auto calls_in_a_new_model = [&](const Dim& rows) {
    Graph graph;
    const Value x = graph.input("x", {DType::f32, {rows, 512}});
    graph.output("y", matmul(x, graph.input("w", {DType::f32, {512, 512}})));
    const Tensors inputs = {Tensor(DType::f32, {1024, 512}), Tensor(DType::f32, {512, 512})};
    const int64_t firsts = count("algorithm 0");
    const int64_t thirds = count("algorithm 2");
    load(graph)->run(views_of(inputs));
    return std::pair(count("algorithm 0") - firsts, count("algorithm 2") - thirds);
  };
  EXPECT_THAT(calls_in_a_new_model(1024), testing::Pair(testing::Gt(0), testing::Gt(1)));
  EXPECT_THAT(calls_in_a_new_model(1024), testing::Pair(0, 1));
  EXPECT_THAT(calls_in_a_new_model(Dim::symbol("n")), testing::Pair(1, 0));
  EXPECT_EQ(count("cuLaunchKernelEx"), 0);
}

}  // namespace
}  // namespace pippin::cuda
