// Sparse weights from C++. The Python tests cover each format and each error.

#include "pippin/sparse.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "pippin/error.h"
#include "pippin/function.h"

namespace pippin {
namespace {

TEST(SparseMatrix, IsALayersWeight) {
  const std::vector<int32_t> starts = {0, 2, 3};
  std::vector<int64_t> columns = {2, 0, 1};
  const std::vector<float> values = {1, 10, 100};
  const nn::SparseMatrix weight{.format = nn::SparseMatrix::Format::csr,
                                .shape = {2, 3},
                                .rows = {starts.data(), DType::i32, {3}},
                                .columns = {columns.data(), DType::i64, {3}},
                                .values = {values.data(), DType::f32, {3}}};
  const auto run = [&] {
    const std::vector<float> x = {1, 2, 3};
    const Function layer = compile([&](const Array& input) { return nn::linear(input, weight); });
    const Tensor y = layer.run({TensorView(x.data(), DType::f32, {3})})[0];
    return std::vector(y.data<float>(), y.data<float>() + y.element_count());
  };
  EXPECT_THAT(run(), testing::ElementsAre(13, 200));
  columns[1] = 3;
  EXPECT_THAT(run, testing::ThrowsMessage<Error>(
                       testing::HasSubstr("linear: the sparse matrix has column 3 at entry 1")));
}

}  // namespace
}  // namespace pippin
