#include <gmock/gmock.h>

#include <cmath>

#include "base/strides.h"
#include "devices/cuda/mock_gpu.h"

namespace pippin::cuda {
namespace {

using gpu::Operand;

/// An operand with small whole numbers in it, on both the host and the device.
struct Filled {
  double operator[](const Extents& index) const {
    int64_t offset = 0;
    for (size_t axis = 0; axis < index.size(); ++axis)
      offset += index[axis] * operand.strides[axis];
    return read_as<double>(operand.dtype, host.data(), offset);
  }

  Operand operand;
  Tensor host;
  gpu::Allocation device;
};

class CudaRoutines : public MockGpuTest {
 protected:
  /// Runs the routine, and returns its tensors as they are afterwards.
  std::vector<Filled> run(const gpu::Routine& routine, const std::vector<Operand>& operands) {
    std::vector<Filled> tensors;
    std::vector<gpu::Pointer> pointers;
    for (const Operand& operand : operands) {
      const Tensor host(operand.dtype, {reach(operand.shape, operand.strides).end});
      for (int64_t i = 0; i < host.element_count(); ++i) {
        const auto value = static_cast<float>(std::rand() % 7 - 3);
        if (operand.dtype == DType::f32) host.data<float>()[i] = value;
        if (operand.dtype == DType::f16) host.data<Half>()[i] = Half(value);
      }
      tensors.push_back({operand, host, driver_->allocate(host.byte_count() + operand.alignment)});
      pointers.push_back({tensors.back().device.get(), operand.alignment});
      queue_->upload(host.data(), pointers.back(), host.byte_count());
    }
    const gpu::Allocation scratch = driver_->allocate(routine.scratch_bytes());
    routine.run(*queue_, pointers, {scratch.get()});
    for (size_t i = 0; i < tensors.size(); ++i)
      queue_->download(pointers[i], tensors[i].host.data(), tensors[i].host.byte_count());
    queue_->finish();
    return tensors;
  }

  void expect_product(const gpu::MatMulProblem& problem) {
    const auto routine = driver_->plan(problem);
    ASSERT_TRUE(routine);
    std::vector operands = {problem.a, problem.b, problem.result};
    if (problem.bias) operands.push_back(*problem.bias);
    const std::vector<Filled> t = run(*routine, operands);
    const Extents& shape = problem.result.shape;
    for (int64_t i = 0; i < element_count(shape); ++i) {
      const int64_t batch = i / shape[2] / shape[1], m = i / shape[2] % shape[1], n = i % shape[2];
      double sum = problem.bias ? t[3][{n}] : 0;
      for (int64_t k = 0; k < problem.a.shape[2]; ++k)
        sum += t[0][{batch, m, k}] * t[1][{batch, k, n}];
      ASSERT_EQ((t[2][{batch, m, n}]), sum);
    }
  }

  const std::shared_ptr<const gpu::Driver> driver_ = make_driver(mock_folders(), 0);
  const std::unique_ptr<gpu::Queue> queue_ = driver_->make_queue();
};

/// Two matrices with gaps between their rows or their columns.
Operand matrices(DType dtype, int64_t rows, int64_t columns, bool is_row_major) {
  const int64_t stride = (is_row_major ? columns : rows) + 1;
  return {
      dtype, {2, rows, columns}, is_row_major ? Extents{64, stride, 1} : Extents{64, 1, stride}, 4};
}

TEST_F(CudaRoutines, MultiplyInEveryOrder) {
  for (const Extents& size : {Extents{3, 4, 5}, {1, 4, 5}, {3, 1, 5}, {3, 4, 1}}) {
    for (int orders = 0; orders < 8; ++orders) {
      expect_product({matrices(DType::f32, size[0], size[1], orders & 1),
                      matrices(DType::f32, size[1], size[2], orders & 2),
                      matrices(DType::f32, size[0], size[2], orders & 4)});
    }
  }
}

TEST_F(CudaRoutines, AddABiasToNarrowSharedWeights) {
  const Operand weights{DType::f16, {2, 4, 5}, {0, 1, 4}};
  for (const DType result : {DType::f16, DType::f32}) {
    expect_product({matrices(DType::f16, 3, 4, true), weights, matrices(result, 3, 5, true),
                    Operand{result, {5}, {1}, 4}});
  }
}

TEST_F(CudaRoutines, DeclineProductsThatCublasCannotExpress) {
  const Operand square = matrices(DType::f32, 3, 3, true);
  for (const Extents& strides : {Extents{64, 8, 2}, {64, 0, 1}, {64, -3, 1}, {-9, 3, 1}})
    EXPECT_FALSE(
        driver_->plan(gpu::MatMulProblem{{DType::f32, square.shape, strides}, square, square}));
  EXPECT_FALSE(driver_->plan(gpu::MatMulProblem{square, square, matrices(DType::f32, 3, 3, false),
                                                Operand{DType::f32, {3}, {1}}}));
  inject("cublasLtMatmulAlgoGetHeuristic", 15, 0);
  EXPECT_FALSE(driver_->plan(gpu::MatMulProblem{square, square, square}));
}

TEST_F(CudaRoutines, DoWithoutALibraryThatDoesNotStart) {
  const Operand square = matrices(DType::f32, 3, 3, true);
  inject("cublasLtCreate", 1, 0);
  for (int turn = 0; turn < 2; ++turn)
    EXPECT_FALSE(driver_->plan(gpu::MatMulProblem{square, square, square}));
  EXPECT_EQ(count("cublasLtCreate"), 1);
}

// Two groups along one axis, with a stride of 2, a dilation of 3 and uneven padding.
const gpu::ConvProblem kConv = {{DType::f32, {1, 4, 9}, {-7, 1, 4}},
                                {DType::f32, {6, 2, 2}, {4, 1, 2}},
                                {DType::f32, {1, 6, 5}, {0, 1, 6}},
                                {2},
                                {3},
                                {1},
                                {2},
                                2};

TEST_F(CudaRoutines, ConvolveOnTheFirstPreciseEngineThatBuilds) {
  const auto routine = driver_->plan(kConv);
  ASSERT_TRUE(routine);
  const std::vector<Filled> t = run(*routine, {kConv.input, kConv.weights, kConv.result});
  for (int64_t i = 0; i < 30; ++i) {
    const int64_t channel = i / 5, pixel = i % 5;
    double sum = 0;
    for (int64_t tap = 0; tap < 4; ++tap) {
      const int64_t from = 2 * pixel + 3 * (tap % 2) - 1;
      if (from >= 0 && from < 9)
        sum += t[0][{0, channel / 3 * 2 + tap / 2, from}] * t[1][{channel, tap / 2, tap % 2}];
    }
    ASSERT_EQ((t[2][{0, channel, pixel}]), sum);
  }
}

TEST_F(CudaRoutines, PlanEachConvOnceEvenIfItIsRefused) {
  gpu::ConvProblem refused = kConv;
  refused.before = {2};
  inject("cudnnBackendFinalize", 3000, 4);
  EXPECT_FALSE(driver_->plan(refused));
  EXPECT_TRUE(driver_->plan(kConv));
  const int64_t calls = count("cudnnBackendFinalize");
  EXPECT_FALSE(driver_->plan(refused));
  EXPECT_TRUE(driver_->plan(kConv));
  gpu::ConvProblem channels_first = kConv;
  channels_first.input.strides = {36, 9, 1};
  EXPECT_FALSE(driver_->plan(channels_first));
  EXPECT_EQ(count("cudnnBackendFinalize"), calls);
}

TEST_F(CudaRoutines, AttendOverInterleavedHeads) {
  const Operand queries{DType::f16, {1, 2, 33, 8}, {0, 8, 16, 1}};
  const Operand keys{DType::f16, {1, 2, 3, 8}, {0, 24, 48, 1}};
  gpu::AttentionProblem problem{queries, keys, keys, queries, std::nullopt, 0.125};
  const auto routine = driver_->plan(problem);
  ASSERT_TRUE(routine);
  const std::vector<Filled> t = run(*routine, {queries, keys, keys, queries});
  for (int64_t row = 0; row < 33; ++row) {
    double sum = 0;
    double total = 0;
    for (int64_t key = 0; key < 3; ++key) {
      double score = 0;
      for (int64_t i = 0; i < 8; ++i) score += t[0][{0, 1, row, i}] * t[1][{0, 1, key, i}];
      sum += std::exp(score / 8) * t[2][{0, 1, key, 5}];
      total += std::exp(score / 8);
    }
    ASSERT_NEAR((t[3][{0, 1, row, 5}]), sum / total, 2e-3);
  }

  problem.k.alignment = 8;
  EXPECT_FALSE(driver_->plan(problem));
  problem.k = keys;
  problem.bias = Operand{DType::f16, {1, 2, 33, 3}, {0, 0, 3, 1}};
  EXPECT_FALSE(driver_->plan(problem));
}

}  // namespace
}  // namespace pippin::cuda
