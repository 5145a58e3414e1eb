// Compiled functions from C++. The Python tests cover each array function.

#include "pippin/function.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <thread>

#include "pippin/error.h"
#include "pippin/nn.h"

namespace pippin {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

TensorView view_of(const std::vector<float>& values, const Extents& shape) {
  return {values.data(), DType::f32, shape};
}

std::vector<float> floats_of(const Tensor& tensor) {
  return {tensor.data<float>(), tensor.data<float>() + tensor.element_count()};
}

const std::vector<float> kSix = {1, 2, 3, 4, 5, 6};

TEST(Function, IsTracedOnceForEverySizeAndNumber) {
  int traces = 0;
  const Function centred = compile([&](const Array& x, const Array& scale) {
    ++traces;
    return (x - mean(x, -1, true)) * scale;
  });
  EXPECT_THAT(floats_of(centred.run({view_of(kSix, {2, 3}), 2.0})[0]),
              ElementsAre(-2, 0, 2, -2, 0, 2));
  EXPECT_THAT(floats_of(centred.run({view_of(kSix, {1, 2}), 4.0})[0]), ElementsAre(-2, 2));
  EXPECT_THAT(centred.kernels({view_of(kSix, {3, 2}), 1.0}),
              ElementsAre("rows: mean, subtract, multiply"));
  EXPECT_EQ(traces, 1);
}

TEST(Function, IsTracedAgainWhenABranchOnASizeGoesTheOtherWay) {
  int traces = 0;
  const Function head = compile([&](const Array& x) {
    ++traces;
    return x.size(0) > 2 ? slice(x, 0, {}, x.size(0) - 2) : -x;
  });
  EXPECT_THAT(floats_of(head.run({view_of(kSix, {3})})[0]), ElementsAre(1));
  EXPECT_THAT(floats_of(head.run({view_of(kSix, {2})})[0]), ElementsAre(-1, -2));
  EXPECT_THAT(floats_of(head.run({view_of(kSix, {4})})[0]), ElementsAre(1, 2));
  EXPECT_EQ(traces, 2);
}

TEST(Function, UpdatesItsArgumentsInPlace) {
  const Function step = compile([](const Array& w, const Array& m, const Array& rate) {
    return std::vector{w - rate * m, m + w};
  });
  std::vector<float> w = {4, 8};
  std::vector<float> m = {2, 4};
  step.run({view_of(w, {2}), view_of(m, {2}), 0.5}, {view_of(w, {2}), view_of(m, {2})});
  EXPECT_THAT(w, ElementsAre(3, 6));
  EXPECT_THAT(m, ElementsAre(6, 12));
}

TEST(Function, TakesAListAndCallsAnotherWithAConstant) {
  const Function total =
      compile([](const std::vector<Array>& parts) { return sum(stack(parts), 0); });
  const Function outer = compile([&](const Array& x) {
    return total({nn::linear(x, Array(view_of(kSix, {2, 3}))), full({2}, 0.5)});
  });
  EXPECT_THAT(floats_of(outer.run({view_of(kSix, {3})})[0]), ElementsAre(14.5, 32.5));
}

TEST(Function, RunsOnManyThreads) {
  const Function total =
      compile([](const Array& x) { return sum(x) + static_cast<int64_t>(x.size(0)); });
  std::vector<std::jthread> threads;
  for (int64_t n = 1; n <= 6; ++n) {
    threads.emplace_back([&, n] {
      for (int i = 0; i < 50; ++i) {
        EXPECT_THAT(floats_of(total.run({view_of(kSix, {n})})[0]), ElementsAre(n * (n + 3) / 2));
      }
    });
  }
}

TEST(Function, SaysWhatIsWrong) {
  const Function add = compile([](const Array& a, const Array& b) { return a + b; });
  const TensorView pair = view_of(kSix, {2});
  EXPECT_THAT([&] { add.run({pair}); }, ThrowsMessage<Error>(HasSubstr("takes 2 arguments")));
  EXPECT_THAT(([&] { add.run({pair, pair}, {}); }), ThrowsMessage<Error>(HasSubstr("0 buffers")));
  EXPECT_THAT(([&] { add.run({pair, view_of(kSix, {3})}); }),
              ThrowsMessage<Error>(HasSubstr("given f32[2] and f32[3]")));
  EXPECT_THAT([] { Array(1.0); }, ThrowsMessage<Error>(HasSubstr("outside its function")));
}

}  // namespace
}  // namespace pippin
