#pragma once

#include <set>

#include "devices/gpu/driver.h"
#include "support/models.h"

namespace pippin::test {

/// Null if `PIPPIN_TEST_OPENCL` is "none", or is not set and there is no OpenCL device.
std::shared_ptr<const gpu::Driver> opencl_driver();
#define PIPPIN_NEEDS_OPENCL() \
  if (!opencl_driver()) GTEST_SKIP() << "there is no OpenCL device"

/// Whether `PIPPIN_TEST_OPENCL` is "all", which asks for every case and for optimised kernels.
bool is_thorough();

/// OpenCL, and CUDA on a machine that has it. Empty while they are left out.
std::vector<const Device*> gpu_devices();

/// Leaves the GPUs out while it lives, for what only the CPU promises.
class WithoutGpus {
 public:
  explicit WithoutGpus(bool applies = true);
  WithoutGpus(const WithoutGpus&) = delete;
  ~WithoutGpus();

 private:
  bool were_left_out_;
};

/// Each new graph takes a GPU about half a second to build. So a sweep of dozens holds one of these
/// in each turn, and only every `period`th goes there, unless the tests are thorough.
class GpuSample : WithoutGpus {
 public:
  GpuSample(uint64_t turn, uint64_t period) : WithoutGpus(turn % period != 0 && !is_thorough()) {}
};

/// A device that may narrow. It notes each graph's sources in CUDA's dialect, and writes them to
/// the folder `PIPPIN_DUMP_CUDA`, if that is set.
std::unique_ptr<Device> noting_device(std::shared_ptr<const gpu::Driver> driver);
const Device& opencl_device();
std::set<std::string>& noted_cuda_sources();

/// Holds each of `gpu_devices()` to `expected` on dense, scattered and aliased buffers.
void expect_on_gpus(const Graph& graph, const Tensors& inputs, const Tensors& expected,
                    Tolerance tolerance, CompileOptions options = kPassesOn, uint64_t seed = 0);

}  // namespace pippin::test
