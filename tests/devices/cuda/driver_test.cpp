#include <gmock/gmock.h>
#include <unistd.h>

#include <numeric>
#include <thread>

#include "base/error.h"
#include "devices/cuda/libraries.h"
#include "devices/cuda/mock_gpu.h"

namespace pippin::cuda {
namespace {

namespace fs = std::filesystem;

using testing::AllOf;
using testing::Each;
using testing::HasSubstr;
using testing::ThrowsMessage;

const gpu::Source kAdd = {"add", R"(
#define KERNEL(name, parameter) extern "C" __global__ void name(parameter)
struct Words { int* values; long long step; };
KERNEL(add, Words words) { words.values[blockIdx.x * 32 + threadIdx.x] += words.step; }
)"};

class CudaSurvey : public MockGpuTest {};

TEST_F(CudaSurvey, DescribesEachGpuWithoutMakingAContext) {
  const Survey found = survey(mock_folders());
  ASSERT_EQ(found.devices.size(), 2) << found.absence;
  EXPECT_EQ(found.devices[1].name, "cuda:1");
  EXPECT_EQ(found.devices[1].product, "Mock GPU");
  EXPECT_THAT(found.devices[1].compiler,
              AllOf(HasSubstr("CUDA 13.0, NVRTC 13.99"), HasSubstr("sm_90")));
  EXPECT_EQ(count("cuDevicePrimaryCtxRetain"), 0);
}

TEST_F(CudaSurvey, SaysWhyThereIsNone) {
  EXPECT_EQ(survey({"/absent"}).absence, "NVIDIA's driver: libcuda.so.1 was not found");
  inject("cuInit", 100, 0);
  EXPECT_THAT(survey(mock_folders()).absence, HasSubstr("cuInit failed with status 100"));
  set("compute major", 6);
  EXPECT_THAT(survey(mock_folders()).absence,
              HasSubstr("cannot compile for a GPU as old as sm_60"));
  set("device count", 0);
  EXPECT_THAT(survey(mock_folders()).absence, HasSubstr("finds no GPU"));
  const int64_t starts = count("cuInit");
  set("driver version", 12040);  // Which can't run the mock's NVRTC 13.
  EXPECT_THAT(survey(mock_folders()).absence, HasSubstr("libnvrtc.so.12 was not found: install"));
  EXPECT_EQ(count("cuInit"), starts);
  set("driver version", 11080);
  EXPECT_THAT(survey(mock_folders()).absence, HasSubstr("it is for CUDA 11.8"));
}

TEST_F(CudaSurvey, RefusesAGpuThatIsNotThere) {
  EXPECT_THAT([] { make_driver(mock_folders(), 2); },
              ThrowsMessage<Error>(HasSubstr("cuda:2 is not available: the last GPU is cuda:1")));
}

TEST_F(CudaSurvey, GivesAGpuThatIsNewerThanTheCompilerPtx) {
  set("compute major", 12);
  const auto driver = make_driver(mock_folders(), 0);
  EXPECT_THAT(driver->description().compiler, HasSubstr("compute_90"));
  EXPECT_NE(driver->load(driver->build(kAdd))->kernel("add"), nullptr);
  EXPECT_EQ(count("nvrtcGetPTX"), 1);
}

TEST(CudaSearch, FindsThePackagesOfAPythonEnvironment) {
  const fs::path prefix = testing::TempDir() + text("pippin-prefix-{}", getpid());
  const fs::path nvidia = prefix / "lib/python3.12/site-packages/nvidia";
  const Folders packages = {nvidia / "cu13/lib", nvidia / "cudnn/lib"};
  for (const fs::path& folder : packages) fs::create_directories(folder);
  EXPECT_EQ(packages_in(prefix), packages);
  fs::remove_all(prefix);
  EXPECT_TRUE(packages_in(prefix).empty());
}

class CudaDriver : public MockGpuTest {
 protected:
  static constexpr int kCount = 64;

  std::unique_ptr<const gpu::Module> load_add() const {
    static const std::string binary = driver_->build(kAdd);
    return driver_->load(binary);
  }

  void add(int64_t step) const {
    const int64_t words[] = {reinterpret_cast<int64_t>(values_.get()), step};
    queue_->launch({module_->kernel("add"), 2, kCount / 2, {}, words});
  }

  void fill(int value) const {
    const std::vector<int> values(kCount, value);
    queue_->upload(values.data(), {values_.get()}, sizeof(int) * kCount);
    queue_->finish();
  }

  std::vector<int> values() const {
    std::vector<int> values(kCount);
    queue_->download({values_.get()}, values.data(), sizeof(int) * kCount);
    queue_->finish();
    return values;
  }

  const std::shared_ptr<const gpu::Driver> driver_ = make_driver(mock_folders(), 1);
  const std::unique_ptr<const gpu::Module> module_ = load_add();
  const gpu::Allocation values_ = driver_->allocate(sizeof(int) * kCount);
  const std::unique_ptr<gpu::Queue> queue_ = driver_->make_queue();
};

TEST_F(CudaDriver, RunsInOrderFromAnyThread) {
  fill(1);
  add(2);
  std::thread([&] { add(4); }).join();
  EXPECT_THAT(values(), Each(7));
}

TEST_F(CudaDriver, MovesMoreThanItPins) {
  std::vector<int> sent(5'000'003);
  std::iota(sent.begin(), sent.end(), 0);
  const int64_t bytes = std::ssize(sent) * 4;
  const gpu::Allocation block = driver_->allocate(bytes + 12);
  std::vector<int> received(sent.size());
  queue_->upload(sent.data(), {block.get(), 12}, bytes);
  queue_->download({block.get(), 12}, received.data(), bytes);
  queue_->finish();
  EXPECT_TRUE(received == sent);
  EXPECT_EQ(count("cuMemHostAlloc"), 1);
  EXPECT_EQ(count("pageable copies"), 0);
}

TEST_F(CudaDriver, WaitsForTheLegacyStreamInEachRun) {
  const DriverApi producer(mock_folders());
  CUcontext context = nullptr;
  producer.cuDevicePrimaryCtxRetain(&context, 1);
  for (const int value : {3, 5}) {
    const std::vector<int> input(kCount, value);
    producer.cuCtxPushCurrent_v2(context);
    producer.cuMemcpyHtoDAsync_v2(reinterpret_cast<CUdeviceptr>(values_.get()), input.data(),
                                  sizeof(int) * kCount, nullptr);
    producer.cuCtxPopCurrent_v2(&context);
    add(1);
    EXPECT_THAT(values(), Each(value + 1));
  }
  producer.cuDevicePrimaryCtxRelease_v2(1);
}

TEST_F(CudaDriver, ReplaysWhatItRecordedAsOneGraph) {
  fill(0);
  const auto recording = queue_->record([&] {
    add(1);
    add(10);
  });
  ASSERT_TRUE(recording);
  EXPECT_THAT(values(), Each(0));
  recording->replay();
  recording->replay();
  EXPECT_THAT(values(), Each(22));
  EXPECT_EQ(count("cuLaunchKernelEx"), 2);
  EXPECT_EQ(count("overlapping launches"), 2);
}

TEST_F(CudaDriver, GoesOnWithoutAGraphIfRecordingFails) {
  for (const char* function : {"cuStreamBeginCapture_v2", "cuLaunchKernelEx", "cuStreamEndCapture",
                               "cuGraphInstantiateWithFlags"}) {
    fill(0);
    inject(function, 901, 0);
    EXPECT_FALSE(queue_->record([&] { add(1); })) << function;
    add(5);
    EXPECT_THAT(values(), Each(5)) << function;
  }
}

TEST_F(CudaDriver, GoesOnAfterRunningOutOfMemory) {
  EXPECT_THAT([&] { driver_->allocate(int64_t{2} << 30); },
              ThrowsMessage<Error>(HasSubstr("cuda:1 is out of memory")));
  inject("cuMemHostAlloc", 2, 0);
  EXPECT_THROW(fill(1), Error);
  fill(2);
  EXPECT_THAT(values(), Each(2));
}

TEST_F(CudaDriver, ReportsWhatDoesNotBuildOrLoad) {
  const gpu::Source broken = {"broken", "int x = undeclared;"};
  EXPECT_THAT(
      [&] { driver_->build(broken); },
      ThrowsMessage<Error>(AllOf(HasSubstr("broken does not build"), HasSubstr("undeclared"))));
  EXPECT_THROW(driver_->load("not a cubin"), Error);
  EXPECT_THAT([&] { module_->kernel("absent"); }, ThrowsMessage<Error>(HasSubstr("absent")));
}

TEST_F(CudaDriver, TouchesNoHostMemoryAfterAFailure) {
  fill(1);
  std::vector<int> abandoned(kCount);
  queue_->download({values_.get()}, abandoned.data(), sizeof(int) * kCount);
  inject("cuStreamSynchronize", 700, 0);
  EXPECT_THAT([&] { queue_->finish(); }, ThrowsMessage<Error>(HasSubstr("status 700")));
  EXPECT_THAT(values(), Each(1));
  EXPECT_THAT(abandoned, Each(0));
}

TEST_F(CudaDriver, LeaksNothingIfAQueueCannotBeMade) {
  inject("cuEventCreate", 2, 0);
  EXPECT_THROW(driver_->make_queue(), Error);
}

TEST_F(CudaDriver, LocatesOnlyItsOwnMemory) {
  const auto locates = [&](const void* data, Memory memory, int device) {
    TensorView view(data, DType::i32, {1});
    view.memory = memory;
    view.device = device;
    return driver_->locate(view).has_value();
  };
  const int on_host = 0;
  const gpu::Allocation elsewhere = make_driver(mock_folders(), 0)->allocate(4);
  EXPECT_TRUE(locates(values_.get(), Memory::cuda, 1));
  EXPECT_FALSE(locates(&on_host, Memory::host, 0));
  EXPECT_FALSE(locates(&on_host, Memory::cuda, 1));
  EXPECT_FALSE(locates(elsewhere.get(), Memory::cuda, 0));
  EXPECT_FALSE(locates(elsewhere.get(), Memory::cuda, 1));
}

}  // namespace
}  // namespace pippin::cuda
