// The generated kernels, on OpenCL, against the reference device.

#include "support/gpu_cases.h"
#include "support/opencl.h"

namespace pippin::test {
namespace {

std::vector<size_t> wide_cases() {
  std::vector<size_t> indices;
  for (size_t i = 0; i < gpu_cases().size(); ++i) {
    if (!gpu_cases()[i].narrow) indices.push_back(i);
  }
  return indices;
}

class GpuKernels : public testing::TestWithParam<size_t> {};

TEST_P(GpuKernels, MatchTheReference) {
  PIPPIN_NEEDS_OPENCL();
  const GpuCase& one = gpu_cases()[GetParam()];
  for (size_t call = 0; call < one.calls.size(); ++call) {
    SCOPED_TRACE(text("call {}", call));
    const Tensors& inputs = one.calls[call];
    expect_on_gpus(one.graph, inputs, run_reference(one.graph, inputs), one.tolerance);
  }
}

INSTANTIATE_TEST_SUITE_P(OpenCl, GpuKernels, testing::ValuesIn(wide_cases()),
                         [](const auto& test) { return gpu_cases()[test.param].name; });

}  // namespace
}  // namespace pippin::test
