#pragma once

#include <set>

#include "devices/gpu/driver.h"
#include "support/models.h"

namespace pippin::test {

/// Null if there is no OpenCL device, and then `PIPPIN_TEST_OPENCL` must not be set.
std::shared_ptr<const gpu::Driver> opencl_driver();
#define PIPPIN_NEEDS_OPENCL() \
  if (!opencl_driver()) GTEST_SKIP() << "there is no OpenCL device"

/// Whether `PIPPIN_TEST_OPENCL` is "all": then whatever is held to a result on the CPU is held to
/// it on OpenCL too, which takes minutes.
bool takes_all_to_opencl();

/// A device that may narrow. It notes each graph's sources in CUDA's dialect, and writes them to
/// the folder `PIPPIN_DUMP_CUDA`, if that is set.
std::unique_ptr<Device> noting_device(std::shared_ptr<const gpu::Driver> driver);
const Device& opencl_device();
std::set<std::string>& noted_cuda_sources();

/// Holds OpenCL to `expected` on dense, scattered and aliased buffers. It does nothing without a
/// device.
void expect_on_opencl(const Graph& graph, const Tensors& inputs, const Tensors& expected,
                      Tolerance tolerance, CompileOptions options = kPassesOn, uint64_t seed = 0);

}  // namespace pippin::test
