// Products of ggml's blocks, held to the graph that decodes them, which is itself held to `gguf`.

#include "ops/blocks.h"

#include "devices/cpu/kernel_set.h"
#include "import/ggml/blocks.h"
#include "ops/experts.h"
#include "ops/ops.h"
#include "support/opencl.h"

namespace pippin::test {
namespace {

using ggml::ElementType;

/// Any bytes, but for scales that are of a sane size.
Tensor random_blocks(Random& random, const ElementType& type, Extents shape) {
  shape[shape.size() - 1] /= type.block_size;
  shape.push_back(type.block_bytes);
  const Tensor blocks(DType::u8, shape);
  for (int64_t at = 0; at < blocks.byte_count(); at += type.block_bytes) {
    const std::span block(blocks.data<uint8_t>() + at, type.block_bytes);
    const auto is_sane = [&] {
      for (int64_t group = 0; group < type.layout().groups(); ++group) {
        const float scale = type.layout().scale_at(block.data(), group);
        const float minimum = type.layout().minimum_at(block.data(), group);
        if (!(std::abs(scale) < 256 && std::abs(minimum) < 256)) return false;
      }
      return true;
    };
    do {
      for (uint8_t& byte : block) byte = static_cast<uint8_t>(random.bits());
    } while (!is_sane());
  }
  return blocks;
}

/// Rounding to bytes leaves these as they are.
Tensor rows_of_bytes(Random& random, const Extents& shape) {
  const Tensor rows(DType::f32, shape);
  for (int64_t first = 0; first < rows.view().element_count(); first += 32) {
    float* run = rows.data<float>() + first;
    const float scale = random.pick({0.0F, 0x1p-12F, 0x1p-10F, 0x3p-11F});
    for (int i = 0; i < 32; ++i) run[i] = scale * static_cast<float>(random.between(-127, 127));
    run[random.below(32)] = scale * (random.one_in(2) ? 127.0F : -127.0F);
  }
  return rows;
}

using Decoder = Value (*)(const ElementType&, Value);

Value as_blocks(const ElementType& type, Value stored) {
  return stored.graph().add(Blocks{std::string(type.name)}, {stored});
}

/// x · wᵀ for each of the weights, multiplied together.
Graph products(const Extents& rows, std::span<const std::pair<const ElementType*, Tensor>> weights,
               Decoder decoder) {
  Graph graph;
  const Value x = graph.input("x", {DType::f32, shape_of(rows)});
  Value y;
  for (const auto& [type, blocks] : weights) {
    const Value product = matmul(x, transpose(decoder(*type, graph.constant(Literal::of(blocks)))));
    y = y ? y * product : product;
  }
  graph.output("y", y);
  return graph;
}

double peak_of(const Tensor& tensor) {
  const std::vector<double> values = elements_of<double>(tensor);
  return std::abs(std::ranges::max(values, {}, [](double x) { return std::abs(x); }));
}

void expect_like_decoded(Random& random, const Extents& rows, const Extents& shape,
                         const std::vector<std::string_view>& types) {
  const WithoutGpus only_the_cpu;
  std::vector<std::pair<const ElementType*, Tensor>> weights;
  for (const std::string_view name : types) {
    const ElementType& type = ElementType::named(name);
    weights.emplace_back(&type, random_blocks(random, type, shape));
  }
  const Tensors inputs = {rows_of_bytes(random, rows)};
  const Tensors expected = run(products(rows, weights, ggml::decode), inputs);
  const Graph graph = products(rows, weights, as_blocks);
  expect_on_cpu(graph, inputs, expected, {1e-5 * peak_of(expected[0])});
  if (cpu::best_kernels().blocks()) {
    EXPECT_THAT(steps_of(graph), testing::Each("matmul_blocks"));
  }
}

TEST(BlockProducts, AreExactForEveryTypeOnRowsThatFitBytes) {
  Random random(1);
  for (const ElementType& type : ggml::all_types()) {
    if (!type.known_layout) continue;
    SCOPED_TRACE(type.name);
    // Every height of tile, on each instruction set.
    for (const int64_t rows : {7, 11})
      expect_like_decoded(random, {rows, 512}, {random.between(17, 70), 512}, {type.name});
  }
}

TEST(BlockProducts, AreExactWhereEveryProductIsAtItsLargest) {
  const WithoutGpus only_the_cpu;
  Random random(5);
  const Tensors inputs = {Tensor(DType::f32, {2, 256})};
  std::fill_n(std::fill_n(inputs[0].data<float>(), 256, 127), 256, -127);
  for (const ElementType& type : ggml::all_types()) {
    if (!type.known_layout) continue;
    SCOPED_TRACE(type.name);
    // Each column's codes have every bit clear, or every bit set.
    const Tensor blocks = random_blocks(random, type, {2, 256});
    for (int64_t at = 0; at < blocks.byte_count(); at += type.block_bytes) {
      for (const auto& [width, positions] : type.layout().codes.planes) {
        for (const int position : positions) {
          uint8_t& byte = blocks.data<uint8_t>()[at + position / 8];
          const int mask = ((1 << width) - 1) << position % 8;
          byte = static_cast<uint8_t>(2 * at < blocks.byte_count() ? byte & ~mask : byte | mask);
        }
      }
    }
    const std::array weights = {std::pair(&type, blocks)};
    const Tensors expected = run(products({2, 256}, weights, ggml::decode), inputs);
    expect_on_cpu(products({2, 256}, weights, as_blocks), inputs, expected,
                  {1e-5 * peak_of(expected[0])});
  }
}

TEST(BlockProducts, TakeBatchesAndPairs) {
  Random random(2);
  expect_like_decoded(random, {2, 3, 5, 96}, {3, 65, 96}, {"q5_1"});
  expect_like_decoded(random, {200, 256}, {130, 256}, {"q4_K", "q4_K"});
  expect_like_decoded(random, {3, 256}, {40, 256}, {"q4_K", "q6_K"});
}

TEST(BlockProducts, TakeExperts) {
  const WithoutGpus only_the_cpu;
  Random random(4);
  const ElementType& type = ElementType::named("q4_K");
  const Literal blocks = Literal::of(random_blocks(random, type, {4, 70, 256}));
  const auto mixture = [&](Decoder decoder) {
    Graph graph;
    const Value x = graph.input("x", {DType::f32, {9, 256}});
    const Value ids =
        graph.constant(tensor_of(DType::i32, {9}, std::vector{3, 0, 3, 3, 2, 3, 3, 3, 3}));
    graph.output("y", expert_matmul(x, transpose(decoder(type, graph.constant(blocks))), ids));
    return graph;
  };
  const Tensors inputs = {rows_of_bytes(random, {9, 256})};
  const Tensors expected = run(mixture(ggml::decode), inputs);
  expect_on_cpu(mixture(as_blocks), inputs, expected, {1e-5 * peak_of(expected[0])});
  if (cpu::best_kernels().blocks()) {
    EXPECT_THAT(steps_of(mixture(as_blocks)), testing::ElementsAre("experts"));
  }
}

TEST(BlockProducts, RoundRowsClosely) {
  Random random(3);
  const ElementType& type = ElementType::named("q8_0");
  const std::array weights = {std::pair(&type, random_blocks(random, type, {64, 256}))};
  const Graph graph = products({4, 256}, weights, as_blocks);
  const Tensors inputs = random_inputs(graph);
  inputs[0].data<float>()[2 * 256 + 77] = NAN;
  inputs[0].data<float>()[3 * 256 + 5] = INFINITY;
  const std::vector<double> exact = elements_of<double>(run_reference(graph, inputs)[0]);
  const std::vector<double> rounded = elements_of<double>(run(graph, inputs)[0]);
  double error = 0;
  double size = 0;
  for (int i = 0; i < 2 * 64; ++i) {
    error += std::pow(rounded[i] - exact[i], 2);
    size += std::pow(exact[i], 2);
    EXPECT_FALSE(std::isfinite(rounded[2 * 64 + i]));
  }
  EXPECT_LT(std::sqrt(error / size), 0.006);  // Of uniform elements, rounding takes 1 / 254.
}

Graph halves_product(std::string_view type, const Extents& rows, const Tensor& weights) {
  return products(rows, std::array{std::pair(&ElementType::named(type), weights)}, as_blocks);
}

TEST(BlockProducts, OfHalvesAreExactOnWholeNumbers) {
  const WithoutGpus only_the_cpu;
  Random random(6);
  const auto whole_numbers = [&](DType dtype, const Extents& shape) {
    std::vector<double> values(element_count(shape));
    for (double& value : values) value = static_cast<double>(random.between(-200, 200));
    return tensor_of(dtype, shape, values);
  };
  for (const auto& [rows, depth] : {std::pair(1, 256), {13, 96}, {11, 416}, {200, 160}}) {
    for (const DType dtype : {DType::f16, DType::bf16}) {
      const Graph graph =
          halves_product(to_string(dtype), {rows, depth}, whole_numbers(dtype, {200, depth}));
      const Tensors inputs = {whole_numbers(DType::f32, {rows, depth})};
      expect_on_cpu(graph, inputs, run_reference(graph, inputs), kSameBits);
      if (cpu::best_kernels().blocks()) {
        EXPECT_THAT(steps_of(graph), testing::Each("matmul_blocks"));
      }
    }
  }
}

/// A row that is parallel to a column has the largest sum. Its scale sweeps a whole power of two.
TEST(BlockProducts, OfHalvesNeverOverflow) {
  const WithoutGpus only_the_cpu;
  constexpr int64_t kCount = 64;
  for (const double size : {1e-25, 1.0, 1e25}) {
    for (const int64_t filled : {1, 2, 128}) {
      std::vector<double> values(kCount * 128);
      for (int64_t row = 0; row < kCount; ++row)
        std::fill_n(values.begin() + row * 128, filled,
                    -std::exp2(static_cast<double>(row) / kCount));
      const Graph graph =
          halves_product("f16", {kCount, 128}, tensor_of(DType::f16, {kCount, 128}, values));
      for (double& value : values) value *= size;
      const Tensors inputs = {tensor_of(DType::f32, {kCount, 128}, values)};
      expect_on_cpu(graph, inputs, run_reference(graph, inputs), {0, 3e-4});
    }
  }
}

TEST(BlockProducts, OfHalvesLoseLessThanRowsInF16Would) {
  Random random(7);
  const Graph graph =
      halves_product("f16", {12, 512}, random_tensor(random, DType::f16, {64, 512}));
  const Tensor rows(DType::f32, {12, 512});
  for (float& x : std::span(rows.data<float>(), 12 * 512))
    x = std::pow(static_cast<float>(random.between(-9999, 9999)) / 777, 3.0F);
  rows.data<float>()[10 * 512 + 77] = NAN;
  rows.data<float>()[11 * 512 + 5] = INFINITY;
  const Tensor halves = tensor_of(DType::f16, {12, 512}, elements_of<float>(rows));
  const Tensor rounded_rows = tensor_of(DType::f32, {12, 512}, elements_of<float>(halves));
  const std::vector<double> exact = elements_of<double>(run_reference(graph, {rows})[0]);
  const auto error_of = [&](const Tensors& results) {
    const std::vector<double> values = elements_of<double>(results[0]);
    EXPECT_TRUE(std::none_of(values.begin() + 10 * 64, values.end(),
                             [](double x) { return std::isfinite(x); }));
    double error = 0;
    for (int i = 0; i < 10 * 64; ++i) error += std::pow(values[i] - exact[i], 2);
    return error;
  };
  EXPECT_LT(error_of(run(graph, {rows})), error_of(run_reference(graph, {rounded_rows})));
}

TEST(BlockProducts, RefuseBytesThatAreNotTheirBlocks) {
  const auto parsing = [](std::string_view type, std::string_view format) {
    return [=] {
      parse(text("%x = input(name=x, type={}); %y = blocks(%x, format={})", type, format));
    };
  };
  EXPECT_THAT(parsing("u8[2, 3, 17]", "q4_0"), fails_with("another size"));
  EXPECT_THAT(parsing("f32[2, 3, 18]", "q4_0"), fails_with("blocks of bytes"));
  EXPECT_THAT(parsing("u8[2, 3, 50]", "iq1_s"), fails_with("no decoding of iq1_s"));
  EXPECT_THAT(parsing("f16[2, 48]", "f16"), fails_with("multiple of 32"));
  EXPECT_THAT(parsing("f16[2, 32]", "bf16"), fails_with("rows of bf16"));
  EXPECT_THAT(parsing("u8[2, 3, 18]", "q9"), fails_with("no type"));
}

}  // namespace
}  // namespace pippin::test
