// The generated kernels in CUDA's dialect: compiled by the real NVRTC, and run on a GPU if there is
// one, or else on the mock.

#include <cstring>
#include <future>

#include "devices/cuda/compiler.h"
#include "devices/cuda/mock_gpu.h"
#include "devices/gpu/prelude.h"
#include "devices/gpu/unit.h"
#include "ops/attention.h"
#include "ops/matmul.h"
#include "ops/sliding.h"
#include "passes/passes.h"
#include "support/gpu_cases.h"
#include "support/opencl.h"
#include "support/setting.h"

namespace pippin::cuda {
namespace {

using namespace test;

/// Prefers the one that `make test` installs.
std::shared_ptr<const Nvrtc> real_nvrtc() {
  Folders folders = packages_in(own_binary().parent_path() / "../../venv");
  folders.insert(folders.end(), {"", "/usr/local/cuda/lib64"});
  return std::make_shared<Nvrtc>(folders, /*driver_version=*/13000);
}

/// The kernels that no earlier call has seen, whatever their names, many to a source. A source is
/// a prelude and then kernels, with an empty line before each.
std::vector<gpu::Source> fresh_kernels(const std::set<std::string>& sources) {
  constexpr size_t kKernelsInASource = 40;
  static std::set<std::string> seen;
  std::vector<gpu::Source> batches;
  size_t count = 0;
  for (const std::string& source : sources) {
    for (size_t start = source.find("\n\n"); start != source.npos;) {
      const size_t end = source.find("\n\n", start + 1);
      std::string kernel = source.substr(start, std::min(end, source.size() - 1) - start);
      start = end;
      const size_t first = kernel.find("KERNEL(") + std::strlen("KERNEL(");
      const std::string name = kernel.substr(first, kernel.find(',', first) - first);
      for (size_t at = 0; (at = kernel.find(name, at)) != kernel.npos;)
        kernel.replace(at, name.size(), "$name");
      if (!seen.insert(kernel).second) continue;
      if (count % kKernelsInASource == 0)
        batches.push_back({"kernels", gpu::prelude(gpu::Dialect::cuda)});
      batches.back().text += gpu::fill(kernel, {{"name", text("{}_{}", name, count++)}});
    }
  }
  return batches;
}

/// Optimising takes most of NVRTC's time, and finds no more faults in a source.
void expect_to_compile(const std::vector<gpu::Source>& sources, bool optimises = is_thorough()) {
  if (sources.empty()) return;
  std::vector<std::string> options;
  if (!optimises) options.emplace_back("--Ofast-compile=max");
  const auto compile_for = [&, nvrtc = real_nvrtc()](int architecture) {
    const Compiler compiler(nvrtc, architecture, options);
    for (const gpu::Source& source : sources)
      EXPECT_THAT(compiler.build(source), testing::StartsWith("\177ELF"));
  };
  std::future<void> ampere = std::async(std::launch::async, compile_for, 80);
  compile_for(90);
  ampere.get();
}

TEST(CudaKernels, CompileForAmpereAndHopper) {
  const std::vector<gpu::Source> sources = fresh_kernels(cuda_sources_of_cases());
  ASSERT_THAT(sources, testing::Contains(testing::Field(
                           &gpu::Source::text, testing::HasSubstr("KERNEL(warp_attention"))));
  expect_to_compile(sources);
}

TEST(CudaKernels, CompileWithTheDevicesOwnOptions) {
  const Graph& layers = std::ranges::find_if(gpu_cases(), &GpuCase::narrow)->graph;
  const Graph graph = expand(raise_composites(simplify(drop_marks(layers))), gpu::supports);
  expect_to_compile(gpu::sources_of(graph, gpu::Dialect::cuda, {.may_narrow = true}),
                    /*optimises=*/true);
}

/// After the last test, does the same for every graph that any test has taken to a GPU.
class LateKernels : public testing::Environment {
  void TearDown() override {
    EXPECT_NO_THROW(expect_to_compile(fresh_kernels(noted_cuda_sources())));
  }
};
const testing::Environment* const kLateKernels = testing::AddGlobalTestEnvironment(new LateKernels);

class CudaCases : public testing::TestWithParam<size_t> {
 protected:
  /// The first call is made twice, and so is also replayed.
  static void expect_like_reference(const GpuCase& one) {
    static const auto device =
        gpu::make_device(survey().devices.empty() ? make_driver(mock_folders(), 0) : driver(0),
                         {.may_narrow = true});
    const auto model =
        compile(one.graph, *device, {one.narrow ? Precision::automatic : Precision::declared});
    for (const Tensors& inputs : one.calls) {
      const Tensors first = model->run(views_of(inputs));
      ASSERT_TRUE(agree(first, run_reference(one.graph, inputs), one.tolerance));
      if (&inputs == &one.calls.front()) {
        ASSERT_TRUE(agree(model->run(views_of(inputs)), first));
      }
    }
  }

  const Setting no_cache_{"PIPPIN_CACHE_DIR",
                          "/dev/null"};  // Its keys don't cover the mock's code.
};

TEST_P(CudaCases, MatchTheReference) {
  const GpuCase& one = gpu_cases()[GetParam()];
  const Setting always_cudnn("PIPPIN_CUDA_WITHOUT", "contests");
  expect_like_reference(one);
  const auto suits_a_library = [](Value node) {
    return node.as<MatMul>() || node.as<Conv>() || node.as<Attention>();
  };
  if (std::ranges::none_of(one.graph.nodes(), suits_a_library)) return;
  SCOPED_TRACE("without libraries");
  const Setting without("PIPPIN_CUDA_WITHOUT", "cublas,cudnn,graphs");
  expect_like_reference(one);
}

INSTANTIATE_TEST_SUITE_P(OnAGpuOrTheMock, CudaCases, testing::Range<size_t>(0, gpu_cases().size()),
                         [](const auto& test) { return gpu_cases()[test.param].name; });

}  // namespace
}  // namespace pippin::cuda
