// The generated kernels in CUDA's dialect: compiled by the real NVRTC, and run on a GPU if there is
// one, or else on the mock.

#include <future>

#include "devices/cuda/compiler.h"
#include "devices/cuda/mock_gpu.h"
#include "ops/attention.h"
#include "ops/matmul.h"
#include "ops/sliding.h"
#include "support/gpu_cases.h"
#include "support/opencl.h"

namespace pippin::cuda {
namespace {

using namespace test;

/// Prefers the one that `make test` installs.
std::shared_ptr<const Nvrtc> real_nvrtc() {
  Folders folders = packages_in(own_binary().parent_path() / "../../venv");
  folders.insert(folders.end(), {"", "/usr/local/cuda/lib64"});
  return std::make_shared<Nvrtc>(folders, /*driver_version=*/13000);
}

void expect_to_compile(const std::vector<gpu::Source>& sources) {
  static std::set<std::string> done;
  std::vector<gpu::Source> fresh;
  for (const gpu::Source& source : sources) {
    if (done.insert(source.text).second) fresh.push_back(source);
  }
  if (fresh.empty()) return;
  const auto compile_for = [&, nvrtc = real_nvrtc()](int architecture) {
    const Compiler compiler(nvrtc, architecture);
    for (const gpu::Source& source : fresh)
      EXPECT_THAT(compiler.build(source), testing::StartsWith("\177ELF"));
  };
  std::future<void> ampere = std::async(std::launch::async, compile_for, 80);
  compile_for(90);
  ampere.get();
}

TEST(CudaKernels, CompileForAmpereAndHopper) {
  const std::vector<gpu::Source> sources = cuda_test_sources();
  ASSERT_FALSE(sources.empty());
  expect_to_compile(sources);
}

/// After the last test, does the same for the graphs that later tests have taken to OpenCL.
class LateKernels : public testing::Environment {
  void TearDown() override {
    std::vector<gpu::Source> sources;
    for (const std::string& source : noted_cuda_sources()) sources.push_back({"late", source});
    EXPECT_NO_THROW(expect_to_compile(sources));
  }
};
const testing::Environment* const kLateKernels = testing::AddGlobalTestEnvironment(new LateKernels);

/// Sets an environment variable for a while. Pippin takes an empty one as unset.
class Setting {
 public:
  Setting(const char* name, const char* value)
      : name_(name), before_(std::getenv(name) ? std::getenv(name) : "") {
    setenv(name, value, 1);
  }
  ~Setting() { setenv(name_, before_.c_str(), 1); }

 private:
  const char* name_;
  std::string before_;
};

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
