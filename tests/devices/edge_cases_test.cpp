// Mistakes that other runtimes have shipped, each with the right value written out.

#include <cstdlib>
#include <numeric>

#include "import/onnx/quantization.h"
#include "import/resampling.h"
#include "ops/ops.h"
#include "ops/overwrite.h"
#include "support/opencl.h"

namespace pippin::test {
namespace {

constexpr Tolerance kFourDecimals{1e-4};

/// Checks that `function` maps these inputs to `expected`, however it is run.
void expect_result(const std::function<Value(Value, Value)>& function, const Tensors& inputs,
                   const Tensor& expected, Tolerance tolerance = kSameBits) {
  Graph graph;
  for (const Tensor& input : inputs) {
    graph.input(text("x{}", graph.size()), {input.dtype(), shape_of(input.shape())});
  }
  graph.output("y", function(graph.inputs().front(), graph.inputs().back()));
  expect_everywhere(graph, inputs, {expected}, tolerance);
}

/// 0, 1, 2 and so on.
Tensor counting(const Extents& shape) {
  std::vector<double> values(element_count(shape));
  std::iota(values.begin(), values.end(), 0);
  return floats(shape, values);
}

auto applying(Fn fn) {
  return [fn](Value a, Value b) { return apply(fn, a, b); };
}

auto reducing(Reduction kind, int axis = -1) {
  return [=](Value x, Value) { return reduce(kind, x, {axis}, KeepDims::no); };
}

TEST(EdgeCases, ATransposeThatChangesNothingIsNoTranspose) {
  expect_result(
      [](Value a, Value b) { return matmul(a.graph().add(Transpose{{0, 1}}, {a}), b) + 1; },
      {floats({2, 2}, {1, 2, 3, 4}), floats({2, 2}, {5, 6, 7, 8})},
      floats({2, 2}, {20, 23, 44, 51}));
}

TEST(EdgeCases, AMeanThatDropsItsAxisMakesNoRmsNorm) {
  expect_result([](Value x, Value) { return x / sqrt(mean(x * x, {-1}, KeepDims::no) + 1e-5); },
                {floats({2, 2}, {1, 2, 3, 4})}, floats({2, 2}, {0.6325, 0.5657, 1.8974, 1.1314}),
                kFourDecimals);
}

TEST(EdgeCases, ZerosPaddedBeforeAMaxPoolCount) {
  expect_result(
      [](Value x, Value) {
        return pool(pad(x, 2, 1, 1, scalar_like(x, 0)),
                    {Pool::Kind::max, {3}, {{1}, {1}, {0}, {0}}});
      },
      {floats({1, 1, 3}, {-1, -2, -3})}, floats({1, 1, 3}, {0, -1, 0}));
}

TEST(EdgeCases, AnAverageCountsPaddingButNotOverhang) {
  expect_result(
      [](Value x, Value) {
        return pool(x, {Pool::Kind::padded_average, {7}, {{3}, {1}, {3}, {3}}, {1}});
      },
      {floats({1, 1, 9}, std::vector(9, 1.0))}, floats({1, 1, 4}, {0.5714, 1, 0.8571, 0.5}),
      kFourDecimals);
}

TEST(EdgeCases, CeilModeOverhangsInOnnxAndPadsInCoreMl) {
  const auto averaging = [](int64_t padding) {
    return [=](Value x, Value) {
      return pool(x, {Pool::Kind::padded_average,
                      {2, 2},
                      {{2, 2}, {1, 1}, {0, 0}, {padding, padding}},
                      {1 - padding, 1 - padding}});
    };
  };
  expect_result(averaging(0), {counting({1, 1, 3, 3})}, floats({1, 1, 2, 2}, {2, 3.5, 6.5, 8}));
  expect_result(averaging(1), {counting({1, 1, 3, 3})}, floats({1, 1, 2, 2}, {2, 1.75, 3.25, 2}));
}

TEST(EdgeCases, ATieBetweenPixelsIsDecidedExactly) {
  using namespace importer;
  expect_result(
      [](Value x, Value) {
        return resize(x, {Spacing::edge_to_edge(0, 20, 6).plus_half()}, Interpolation::nearest);
      },
      {counting({20})}, floats({6}, {1, 5, 8, 11, 15, 18}));
}

TEST(EdgeCases, QuantisingTakesTiesToEven) {
  expect_result(
      [](Value x, Value scale) { return importer::onnx::quantize_linear(x, scale, {}, u8); },
      {floats({4}, {0.25, 0.75, 1.25, 1.75}), floats({}, {0.5})}, integers({4}, {0, 2, 2, 4}, u8));
}

TEST(EdgeCases, ASliceOfAWholeAxisKeepsItsStep) {
  expect_result([](Value x, Value) { return slice(slice(x, 0, 0, 4, 2), 1, 0, 3, 2); },
                {counting({4, 4})}, floats({2, 2}, {0, 2, 8, 10}));
}

TEST(EdgeCases, ACopyIntoOneColumnLeavesItsNeighbours) {
  expect_result([](Value x, Value column) { return overwrite(x, narrow(x, 1, 1, 1), column); },
                {counting({2, 3}), floats({2, 1}, {-1, -2})}, floats({2, 3}, {0, -1, 2, 3, -2, 5}));
}

TEST(EdgeCases, ExtremeSliceBoundsAreClamped) {
  const Tensor values = floats({4}, {1, 2, 3, 4});
  expect_result([](Value x, Value) { return slice(x, 0, -1, INT64_MIN, -1); }, {values},
                floats({4}, {4, 3, 2, 1}));
  expect_result([](Value x, Value) { return slice(x, 0, -1, INT64_MAX, -1); }, {values},
                floats({0}, {}));
  expect_result([](Value x, Value) { return slice(x, 0, {}, {}, INT64_MIN); }, {values},
                floats({1}, {4}));
}

TEST(EdgeCases, IntegerArithmeticIsExactAndNeverTraps) {
  const Tensors signs = {integers({4}, {8, -8, 7, -7}), integers({4}, {-3, 3, -2, 2})};
  expect_result(applying(Fn::div), signs, integers({4}, {-2, -2, -3, -3}));
  expect_result(applying(Fn::floor_div), signs, integers({4}, {-3, -3, -4, -4}));
  expect_result(applying(Fn::mod), signs, integers({4}, {-1, 1, -1, 1}));
  expect_result(applying(Fn::div),
                {integers({3}, {1111111111, 5, INT32_MIN}, i32), integers({3}, {11, 0, -1}, i32)},
                integers({3}, {101010101, 0, INT32_MIN}, i32));
  expect_result(applying(Fn::div), {integers({1}, {INT64_MIN}), integers({}, {-1})},
                integers({1}, {INT64_MIN}));
  expect_result(reducing(Reduction::sum), {integers({2}, {int64_t{1} << 62, 1})},
                integers({}, {(int64_t{1} << 62) + 1}));
}

TEST(EdgeCases, CastsToIntegersSaturate) {
  expect_result([](Value x, Value) { return cast(x, i32); },
                {floats({5}, {-2.9, 3e9, -kInf, kNaN, 2147483520})},
                integers({5}, {-2, INT32_MAX, INT32_MIN, 0, 2147483520}, i32));
}

TEST(EdgeCases, AnEmptySumIsZero) {
  expect_result([](Value a, Value b) { return matmul(a, b); },
                {floats({16, 0}, {}), floats({0, 16}, {})},
                floats({16, 16}, std::vector(256, 0.0)));
  expect_result(reducing(Reduction::sum), {floats({0}, {})}, floats({}, {0}));
  expect_result(reducing(Reduction::product, 0), {floats({0, 2}, {})}, floats({2}, {1, 1}));
  expect_result(reducing(Reduction::max), {floats({1, 0}, {})}, floats({1}, {-kInf}));
}

TEST(EdgeCases, MinAndMaxKeepANaNAtAnyPosition) {
  constexpr int64_t kSize = 83;  // Whole groups of vectors, single vectors and a tail.
  std::vector<double> values(kSize * kSize, 1);
  for (int64_t i = 0; i < kSize; ++i) values[i * kSize + i] = kNaN;
  const Tensor diagonal = floats({kSize, kSize}, values);
  const Tensor all_nan = floats({kSize}, std::vector(kSize, kNaN));
  for (const Reduction kind : {Reduction::min, Reduction::max}) {
    expect_result(applying(combiner(kind)), {diagonal, floats({}, {1})}, diagonal);
    expect_result(applying(combiner(kind)), {floats({}, {1}), diagonal}, diagonal);
    expect_result(reducing(kind, 0), {diagonal}, all_nan);
    expect_result(reducing(kind, 1), {diagonal}, all_nan);
  }
  expect_result([](Value x, Value) { return relu(x); }, {diagonal}, diagonal);
  expect_result(
      [](Value x, Value) {
        const Pool whole_row{Pool::Kind::max, {kSize}, {{1}, {1}, {0}, {0}}};
        return squeeze(pool(unsqueeze(x, {0}), whole_row), {0, 2});
      },
      {diagonal}, all_nan);
}

TEST(EdgeCases, ASpelledOutSoftmaxKeepsItsMeaningInsideAttention) {
  expect_result(
      [](Value v, Value mask) {
        const Value zeros = v * 0.0;
        return matmul(softmax(matmul(zeros, transpose(zeros)) + mask, -1), v);
      },
      {floats({2, 2}, {1, 2, 3, 4}), floats({2, 2}, {0, 0, -kInf, -kInf})},
      floats({2, 2}, {2, 3, kNaN, kNaN}));
}

TEST(EdgeCases, AMaskedRowGivesZerosWhereThatIsAskedFor) {
  expect_result(
      [](Value v, Value mask) {
        return v.graph().add(Attention{.zeros = Attention::Zeros::hidden},
                             {v * 0.0, v * 0.0, v, mask});
      },
      {floats({2, 2}, {1, 2, 3, 4}), floats({2, 2}, {0, 0, -kInf, -kInf})},
      floats({2, 2}, {2, 3, 0, 0}));
}

TEST(EdgeCases, ALayerNormIsAccurateFarFromZero) {
  constexpr int64_t kSize = 3000;
  std::vector<double> values;
  std::vector<double> expected;
  for (int64_t i = 0; i < kSize; ++i) {
    values.push_back(1e6 + (i % 3 == 0 ? 0.0625 : 0));
    expected.push_back(i % 3 == 0 ? std::sqrt(2.0) : -std::sqrt(0.5));
  }
  expect_result([](Value x, Value) { return layer_norm(x, {-1}, 0); }, {floats({kSize}, values)},
                floats({kSize}, expected), kFourDecimals);
}

TEST(EdgeCases, ALongSumDoesNotDrift) {
  constexpr int64_t kSize = 1 << 20;
  const Tensor tenth = floats({}, {0.1});
  for (const int axis : {0, 1}) {
    Graph graph;
    Shape shape = {2, 2};
    shape[axis] = kSize;
    const Value x = graph.input("x", {f32, shape});
    graph.output("y", mean(x, {axis}, KeepDims::no));
    const Tensor input = Tensor::copy_of({tenth.data(), f32, evaluate(shape, {}), {0, 0}});
    EXPECT_TRUE(agree(run(graph, {input})[0], floats({2}, {0.1, 0.1}), {0, 2e-6})) << axis;
    for (const Device* gpu : gpu_devices())
      EXPECT_TRUE(agree(run(graph, {input}, *gpu)[0], floats({2}, {0.1, 0.1}), {0, 2e-6}));
  }
}

TEST(EdgeCases, AReductionSeesThroughAPermutedView) {
  expect_result(
      [](Value x, Value) {
        return reduce(Reduction::sum, transpose(x, {2, 0, 1}), {0, 2}, KeepDims::no);
      },
      {floats({2, 2, 2}, {1, 2, 4, 8, 16, 32, 64, 128})}, floats({2}, {15, 240}));
}

/// A GPU's grid has at most 65,535 blocks along two of its axes.
TEST(EdgeCases, AnyAxisMayBeLongAndThereMayBeThousandsOfHeads) {
  Graph graph;
  const Value tall = graph.input("tall", {f32, {Dim::symbol("length"), 2}});
  const Value small = graph.input("small", {f32, {2, 2}});
  const Value heads = graph.input("heads", {f32, {Dim::symbol("batch"), 60, 2, 4}});
  graph.output("rows", matmul(tall, small));
  graph.output("columns", matmul(small, transpose(tall)));
  graph.output("batches", matmul(unsqueeze(tall, {1}), unsqueeze(tall, {2})));
  graph.output("peaks", reduce(Reduction::max, tall, {0}, KeepDims::no));
  graph.output("attended", attention(heads, heads, heads, {}, 0.5));

  std::vector<const Device*> devices = gpu_devices();
  devices.push_back(&cpu_device());
  for (const Device* device : devices) {
    // Without its optimiser, PoCL takes a millisecond for each block.
    const bool is_slow = device->name().starts_with("opencl") && !is_thorough();
    const Tensors inputs =
        random_inputs(graph, {{"length", is_slow ? 600 : 66000}, {"batch", is_slow ? 2 : 70}});
    EXPECT_TRUE(agree(run(graph, inputs, *device), run_reference(graph, inputs), kFourDecimals))
        << device->name();
  }
}

TEST(EdgeCases, TwelveAxesWork) {
  Graph graph;
  const Value x = graph.input("x", {i32, Shape(kMaxRank, 2)});
  const Value y = graph.input("y", {i32, {2, 1, 2, 1, 2, 1, 2, 1, 2, 1, 2, 1}});
  const Value mixed = transpose(x, {11, 0, 9, 2, 7, 4, 5, 6, 3, 8, 1, 10}) * y + x;
  graph.output("mixed", mixed);
  graph.output("sums", reduce(Reduction::sum, mixed, {1, 4, 10}, KeepDims::yes));
  graph.output("total", reduce(Reduction::sum, mixed, {3}, KeepDims::yes));
  expect_like_reference(graph, kSameBits);
}

TEST(EdgeCases, AKernelCountsPastTwoToThe32) {
  if (!std::getenv("PIPPIN_TEST_HUGE")) GTEST_SKIP() << "set PIPPIN_TEST_HUGE: it needs 4 GB";
  constexpr int64_t kRows = (1 << 16) + 1;
  constexpr int64_t kColumns = 1 << 16;
  Tensor ramp(u8, {kRows});
  for (int64_t i = 0; i < kRows; ++i) ramp.data<uint8_t>()[i] = i % 251;
  const std::vector<TensorView> inputs = {{ramp.data(), u8, {kRows, kColumns}, {1, 0}},
                                          {ramp.data(), u8, {kRows, kColumns}, {0, 1}}};
  const std::string sum =
      "%a = input(name=a, type=u8[m, n]); %b = input(name=b, type=u8[m, n]); %c = add(%a, %b);";

  const Tensor sums = compile(parse(sum + "output y = %c"))->run(inputs)[0];
  for (const int64_t i : {int64_t{0}, kRows / 2, kRows - 2, kRows - 1}) {
    for (const int64_t j : {int64_t{0}, kColumns - 1}) {
      EXPECT_EQ(sums.data<uint8_t>()[i * kColumns + j], static_cast<uint8_t>(i % 251 + j % 251));
    }
  }

  // The only 255 lies beyond the first 2^32 elements of a single row.
  std::memset(sums.data(), 0, sums.byte_count());
  sums.data<uint8_t>()[sums.byte_count() - 7] = 255;
  const Graph peak = parse(
      "%x = input(name=x, type=u8[m, n]); %y = reduce(%x, kind=max, axes=[0, 1]); output y = %y");
  EXPECT_TRUE(agree(run(peak, {sums})[0], integers({1, 1}, {255}, u8)));
}

}  // namespace
}  // namespace pippin::test
