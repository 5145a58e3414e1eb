// How many steps the CPU takes. Each graph is also held to the reference.

#include "ops/ops.h"
#include "support/models.h"

namespace pippin::test {
namespace {

class Fuser : public testing::Test {
 protected:
  Value input(const Shape& shape, DType dtype = DType::f32) {
    return graph_.input(text("x{}", graph_.size()), {dtype, shape});
  }

  Value weights(const Extents& shape) {
    return graph_.constant(random_tensor(random_, DType::f32, shape));
  }

  void expect_steps(const std::vector<Value>& outputs, const std::vector<std::string>& steps) {
    for (const Value output : outputs) graph_.output(text("y{}", output->id), output);
    EXPECT_EQ(steps_of(graph_), steps);
    expect_like_reference(graph_, {2e-5, 2e-5});
    graph_ = Graph();
  }

  Graph graph_;
  Random random_{1};
};

TEST_F(Fuser, AChainOfAnyDepthAndWidthIsOneKernel) {
  std::vector<Value> operands;
  for (int i = 0; i < 100; ++i) operands.push_back(input(i % 3 == 1 ? Shape{17} : Shape{5, 17}));
  Value y = operands[0];
  for (int i = 1; i <= 1000; ++i) {
    y = apply(std::array{Fn::add, Fn::mul, Fn::sub, Fn::max}[i % 4], y, operands[i % 100]);
  }
  expect_steps({y}, {"elementwise"});
}

TEST_F(Fuser, CastsViewsAndSeveralOutputsShareAKernel) {
  const Value x = widen(transpose(input({8, 6}, DType::bf16)));
  const Value y = x * exp(input({8})) + slice(input({6, 16}), 1, {}, {}, -2);
  expect_steps({y, apply(Fn::less, y, x), -x}, {"elementwise"});
}

TEST_F(Fuser, ViewsBetweenElementwiseOpsDoNotEndAKernel) {
  const Value y = exp(input({6, 8}) + input({8}));
  expect_steps({transpose(slice(y, 0, 1, {}, 2)) * input({8, 3})}, {"elementwise"});
  expect_steps({softmax(reshape(exp(input({6, 8})), {6, 2, 4}), -1)}, {"rows"});
}

TEST_F(Fuser, ArithmeticAfterADroppedAxisJoinsItsReduction) {
  const Value x = input({5, 20});
  const Value peak = reduce(Reduction::max, x, {-1}, KeepDims::no);
  const Value total = reduce(Reduction::sum, exp(x - unsqueeze(peak, {-1})), {-1}, KeepDims::no);
  expect_steps({log(total) + peak + input({5})}, {"rows"});
}

TEST_F(Fuser, RowReductionsJoinWhatComesBeforeAndAfter) {
  expect_steps({log(softmax(input({5, 20}) * 2.0, -1))}, {"rows"});
  expect_steps({rms_norm(input({5, 20}), {-1}, 0.1) * input({20})}, {"rows"});

  const Value residual = input({5, 20}) + input({5, 20});
  expect_steps({residual, layer_norm(residual, {-1}, 0.1) * input({20}) + input({20})}, {"rows"});
}

TEST_F(Fuser, ANormAndItsRopeAreOneKernel) {
  for (const int64_t width : {16, 8}) {
    const Value q = rms_norm(input({5, 3, 16}), {-1}, 0.1) * input({16});
    expect_steps({rope(q, input({5, 1, width}), input({5, 1, width}), width)}, {"rows"});
  }
}

TEST_F(Fuser, BiasActivationAndResidualAreAnEpilogue) {
  const Value x = input({5, 16});
  expect_steps({apply(Fn::gelu, matmul(x, weights({16, 16})) + weights({16})) + x}, {"matmul"});

  const Conv same{{{1, 1}, {1, 1}, {1, 1}, {1, 1}}};
  const Value image = input({1, 4, 6, 6});
  expect_steps({relu(conv(image, weights({4, 4, 3, 3}), same) + weights({4, 1, 1}) + image)},
               {"conv"});
}

TEST_F(Fuser, AGatedPairIsOnePass) {
  const Value x = input({5, 16});
  expect_steps({apply(Fn::silu, matmul(x, weights({16, 24}))) * matmul(x, weights({16, 24}))},
               {"matmul"});
}

TEST_F(Fuser, TheHalvesOfOneMatmulAreAGatedPair) {
  const Value both = matmul(input({5, 16}), weights({16, 64})) + weights({64});
  const std::vector<Value> halves = split(both, -1, {32, 32});
  expect_steps({apply(Fn::silu, halves[0]) * halves[1]}, {"matmul"});
}

TEST_F(Fuser, SplittingAndJoiningHeadsCopiesNothing) {
  const Value projected = matmul(input({2, 5, 16}), weights({16, 48})) * 0.25;
  std::vector<Value> qkv = split(projected, -1, {16, 16, 16});
  for (Value& part : qkv) part = transpose(reshape(part, {2, 5, 4, 4}), {0, 2, 1, 3});
  const Value heads = attention(qkv[0], qkv[1], qkv[2], {}, 0.5);
  const Value joined = reshape(transpose(heads, {0, 2, 1, 3}), {2, 5, 16});
  expect_steps({matmul(joined, weights({16, 16}))}, {"matmul", "attention", "matmul"});
}

TEST_F(Fuser, ProductsWriteStraightIntoAConcatOrATranspose) {
  for (const int axis : {0, 1}) {
    const auto product = [&] { return matmul(input({5, 16}), weights({16, 8})); };
    expect_steps({transpose(concat({product(), relu(product())}, axis))}, {"matmul", "matmul"});
  }
}

}  // namespace
}  // namespace pippin::test
