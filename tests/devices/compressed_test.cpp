// Compressed constants: the op's meaning, and every format in every kernel that reads one.

#include "ops/dequantize.h"
#include "ops/ops.h"
#include "runtime/session.h"
#include "support/opencl.h"

namespace pippin::test {
namespace {

using testing::ElementsAre;

Tolerance for_codes(int64_t depth) { return {1e-6 * static_cast<double>(depth + 4)}; }

/// Block sizes are for the first two axes, and 0 is a whole axis.
struct Format {
  std::string_view name;
  DType codes;
  int bits;
  bool is_sparse = false;
  std::optional<DType> table{};
  Extents table_block{0, 0};
  int64_t vector = 1;
  int vector_axis = 0;
  std::optional<DType> scale{};
  Extents scale_block{0, 0};
  std::optional<DType> offset{};

  Value add_to(Graph& graph, const Extents& shape) const {
    Random random(element_count(shape) + bits);
    const auto blocks = [&](const Extents& block) {
      Extents counts = Extents::filled(shape.size(), 1);
      for (const int axis : {0, 1}) counts[axis] = block[axis] == 0 ? 1 : shape[axis] / block[axis];
      return counts;
    };
    const auto noise = [&](DType dtype, int64_t bit_count) {
      const Tensor bytes(dtype, {ceil_div(bit_count, 8)});
      for (int64_t i = 0; i < bytes.byte_count(); ++i) bytes.data<uint8_t>()[i] = random.bits();
      return bytes;
    };

    Compressed tensor{{}, shape, bits, vector_axis};
    int64_t count = element_count(shape) / vector;
    if (is_sparse) {
      const Tensor mask = noise(u8, count);
      tensor.mask = graph.constant(mask);
      count = BitStream(mask).ones(count);
    }
    tensor.codes = graph.constant(is_float(codes) ? random_tensor(random, codes, {count})
                                                  : noise(codes, count * bits));
    if (table) {
      Extents sizes = blocks(table_block);
      sizes.push_back(1 << bits);
      sizes.push_back(vector);
      tensor.table = graph.constant(random_tensor(random, *table, sizes));
    }
    if (scale) {
      // Small enough for the values to stay near 1.
      const Tensor scales = random_tensor(random, *scale, blocks(scale_block));
      const double unit = table || is_float(codes) ? 1 : 1.0 / (1 << bits);
      for (int64_t i = 0; i < scales.element_count(); ++i)
        write_as(*scale, scales.data(), i, random.real() * unit);
      tensor.scale = graph.constant(scales);
    }
    if (offset) tensor.offset = graph.constant(random_tensor(random, *offset, blocks(scale_block)));
    return dequantize(tensor);
  }
};

// clang-format off
const Format kFormats[] = {
    {"bare 3-bit", i8, 3},
    {"by channel", i8, 8, false, {}, {}, 1, 0, f16, {1, 0}},
    {"by input channel", u8, 8, false, {}, {}, 1, 0, f32, {0, 1}, f32},
    {"by block", i8, 4, false, {}, {}, 1, 0, f16, {1, 12}, i8},
    {"by square block", u8, 5, false, {}, {}, 1, 0, f16, {6, 4}, f16},
    {"scaled f16", f16, 16, false, {}, {}, 1, 0, f16, {2, 2}, f32},
    {"one table", u8, 4, false, f16},
    {"1-bit table by channel", u8, 1, false, f32, {1, 0}},
    {"2-bit table by block", u8, 2, false, i8, {4, 3}},
    {"3-bit table by group", u8, 3, false, f16, {8, 0}},
    {"4-bit table by group", u8, 4, false, f16, {8, 0}},
    {"scaled 6-bit table", u8, 6, false, f16, {0, 12}, 1, 0, f16, {1, 0}},
    {"8-bit table", u8, 8, false, f32},
    {"vectors down", u8, 4, false, f16, {0, 0}, 4, 0},
    {"vectors across", u8, 3, false, f16, {12, 6}, 2, 1},
    {"sparse f16", f16, 16, true},
    {"sparse f32", f32, 32, true},
    {"sparse by block", i8, 4, true, {}, {}, 1, 0, f16, {1, 12}, i8},
    {"sparse 1-bit table", u8, 1, true, f16},
    {"sparse 3-bit vectors", u8, 3, true, f16, {8, 0}, 2, 0},
    {"sparse 6-bit table", u8, 6, true, f32},
};
// clang-format on

/// Passes are off, since they would fold what is this small.
void expect_kernel(const Graph& graph, const Tensors& inputs, std::string_view kernel,
                   Tolerance tolerance) {
  const auto model = compile(graph, cpu_device(), kPassesOff);
  const Tensors outputs = model->run(views_of(inputs));
  std::vector<std::string_view> steps;
  Session(*model).run(views_of(inputs), views_of(outputs),
                      [&](const Step& step, const Frame&) { steps.push_back(step.kernel); });
  EXPECT_THAT(steps, ElementsAre(kernel));
  expect_on_cpu(graph, inputs, run_reference(graph, inputs), tolerance, kPassesOff);
}

void for_each_format(const Extents& shape, const std::function<void(Graph&, Value)>& body) {
  for (const Format& format : kFormats) {
    SCOPED_TRACE(text("{} {}", format.name, shape));
    const GpuSample on_gpus(&format - kFormats + shape.back(), 11);
    Graph graph;
    body(graph, format.add_to(graph, shape));
  }
}

Value only_input(Graph& graph, const Extents& shape) {
  return graph.input("x", {f32, shape_of(shape)});
}

TEST(Dequantize, ReadsBitsFromTheLowestAndExtendsSigns) {
  // 0b11'100'001, 0b0000000'1: the third code crosses a byte.
  const Graph graph = parse(
      "%0 = constant(value=i8[2]{-31, 1}); %1 = dequantize(%0, shape=[3], bits=3); output y = %1");
  expect_everywhere(graph, {}, {integers({3}, {1, -4, -1}, i8)});
}

TEST(Dequantize, LooksUpThenShiftsThenScalesWhatTheMaskKeeps) {
  const Graph graph = parse(
      "%0 = constant(value=u8[1]{1}); %1 = constant(value=u8[1]{5});"
      "%2 = constant(value=f32[1, 2, 2]{1, 2, 3, 4}); %3 = constant(value=f32[2]{10, 100});"
      "%4 = constant(value=i8[2]{1, -1});"
      "%5 = dequantize(%0, %1, %2, %3, %4, shape=[8], bits=1, mask=true, table=true, scale=true,"
      " offset=true); output y = %5");
  expect_everywhere(graph, {}, {floats({8}, {20, 30, 0, 0, 200, 300, 0, 0})});
}

TEST(Dequantize, RoundsToF16AtTheEndsOfItsRange) {
  const std::vector<double> numbers = {0x1p-25, 0x1.8p-24, -0x1.002p0, 0x1.006p0, -0x1p-30,
                                       65519,   65520,     -3e38,      kInf,      kNaN};
  Graph graph;
  Compressed tensor = Compressed::of(graph.constant(floats({10}, numbers)));
  tensor.scale = graph.constant(floats({1}, {1}, f16));
  graph.output("y", dequantize(tensor));
  expect_everywhere(graph, {}, {floats({10}, numbers, f16)});
}

TEST(Dequantize, RefusesPartsThatDisagree) {
  const auto with = [](const std::string& call) {
    return [=] {
      run(parse("%0 = constant(value=u8[2]{255, 255}); %1 = constant(value=f32[3]{1, 2, 3});"
                "%2 = constant(value=f32[1, 2, 1]{1, 2}); %3 = dequantize(" +
                call + "); output y = %3"),
          {}, cpu_device(), kPassesOff);
    };
  };
  EXPECT_THAT(with("%0, shape=[5], bits=4"), fails_with("expected 5 codes of 4 bits"));
  EXPECT_THAT(with("%0, shape=[1], bits=16"), fails_with("cannot have 16 bits"));
  EXPECT_THAT(with("%0, shape=[2], scale=true"), fails_with("number of operands"));
  EXPECT_THAT(with("%0, %1, shape=[2], scale=true"), fails_with("equal blocks"));
  EXPECT_THAT(with("%0, %2, shape=[8], bits=2, table=true"), fails_with("table of 4 entries"));
  EXPECT_THAT(with("%1, %0, shape=[17], bits=32, mask=true"), fails_with("mask of 17 bits"));
  EXPECT_THAT(with("%1, %0, shape=[16], bits=32, mask=true"), fails_with("only 3 are given"));
}

TEST(CompressedWeights, ExpandToTheSameBitsAsOnTheReference) {
  for (const Extents& shape : {Extents{72, 84}, Extents{24, 12, 3}}) {
    for_each_format(shape, [](Graph& graph, Value weights) {
      graph.output("y", weights);
      expect_kernel(graph, {}, "dequantize", kSameBits);
    });
  }
}

/// All that a GPU does with a format is to expand it, and one graph is one build.
TEST(CompressedWeights, ExpandOnGpusInEveryFormat) {
  Graph graph;
  for (const Format& format : kFormats)
    graph.output(std::string(format.name), format.add_to(graph, {24, 12, 3}));
  expect_on_cpu(graph, {}, run_reference(graph, {}), kSameBits, kPassesOff);
}

TEST(CompressedWeights, AreReadByMatMulEitherWayRound) {
  for (const int64_t rows : {1, 4, 7, 25}) {
    for_each_format({72, 84}, [&](Graph& graph, Value stored) {
      const Value weights = cast(rows == 1 || rows == 7 ? transpose(stored) : stored, f32);
      const int64_t depth = weights.dim(0).value();
      graph.output("y", matmul(only_input(graph, {rows, depth}), weights));
      expect_kernel(graph, random_inputs(graph), "matmul", for_codes(4 * depth));
    });
  }
}

TEST(CompressedWeights, AreReadByBatchedMatMul) {
  for_each_format({24, 12, 5}, [](Graph& graph, Value weights) {
    graph.output("y", matmul(only_input(graph, {3, 12}), cast(weights, f32)));
    expect_kernel(graph, random_inputs(graph), "matmul", for_codes(12));
  });
}

TEST(CompressedWeights, AreReadByConv) {
  const Sliding sliding{{1, 1}, {1, 1}, {1, 1}, {1, 1}};
  for (const int64_t groups : {1, 2}) {
    for_each_format({24, 12, 3, 3}, [&](Graph& graph, Value weights) {
      const Value x = only_input(graph, {1, 12 * groups, 4, groups == 1 ? 3 : 1});
      graph.output("y", conv(x, cast(weights, f32), {sliding, groups}));
      expect_kernel(graph, random_inputs(graph), "conv", for_codes(108));
    });
  }
}

TEST(CompressedWeights, AreReadByGather) {
  for_each_format({72, 84}, [](Graph& graph, Value table) {
    graph.output("y", gather(table, graph.input("i", {i32, {2, 2}}), 0));
    expect_kernel(graph, {integers({2, 2}, {71, 0, -7, 33}, i32)}, "gather", kSameBits);
    EXPECT_THAT(
        [&] { run(graph, {integers({2, 2}, {0, 0, 72, 0}, i32)}, cpu_device(), kPassesOff); },
        fails_with("out of range"));
  });
  for_each_format({24, 12, 20}, [](Graph& graph, Value table) {
    graph.output("y", gather(table, graph.input("i", {i64, {3}}), 1));
    expect_kernel(graph, {integers({3}, {11, 0, 5})}, "gather", kSameBits);
  });
}

const Format& format_named(std::string_view name) {
  return *std::ranges::find(kFormats, name, &Format::name);
}

TEST(CompressedWeights, AreReadThroughViewsAndRoundings) {
  const std::function<Value(Value)> ways[] = {
      [](Value w) { return transpose(reshape(w, {24, 96})); },
      [](Value w) { return transpose(slice(reshape(w, {24, 96}), 0, 20, 2, -3)); },
      [](Value w) { return slice(transpose(reshape(w, {24, 96})), 0, 5, 90, 2); },
      [](Value w) { return mark(reshape(w, {24, 96}), f16); },
      [](Value w) { return widen(cast(reshape(w, {24 * 12, 8}), f16)); },
  };
  uint64_t turn = 0;
  for (const auto* name : {"by input channel", "by square block", "sparse 3-bit vectors"}) {
    for (const auto& way : ways) {
      SCOPED_TRACE(text("{}, way {}", name, &way - ways));
      const GpuSample on_gpus(turn++, 3);
      Graph graph;
      const Value weights = way(cast(format_named(name).add_to(graph, {24, 12, 8}), f32));
      const int64_t depth = weights.dim(0).value();
      graph.output("y", matmul(only_input(graph, {3, depth}), weights));
      expect_kernel(graph, random_inputs(graph), "matmul", for_codes(depth));
    }
  }
}

TEST(CompressedWeights, AreRightThroughAnyViews) {
  const Extents shapes[] = {{24, 12, 2}, {2, 24, 12}, {4, 6, 24},
                            {8, 9, 8},   {18, 2, 16}, {1, 3, 192}};
  Random random(1);
  for (int round = 0; round < 200; ++round) {
    SCOPED_TRACE(round);
    Graph graph;
    Value weights = cast(random.pick(kFormats).add_to(graph, shapes[0]), f32);
    weights = reshape(weights, shape_of(random.pick(shapes)));
    weights = graph.add(Transpose{random.permutation(3)}, {weights});
    const int64_t axis = random.below(3);
    const int64_t start = random.below(weights.dim(axis).value());
    if (random.one_in(2)) weights = slice(weights, axis, start, {}, random.pick({1, 2, -1}));
    const int64_t depth = weights.dim(1).value();
    graph.output("y", matmul(only_input(graph, {2, depth}), weights));
    const Tensors inputs = random_inputs(graph);
    const Tensors expected = run_reference(graph, inputs);
    ASSERT_TRUE(
        agree(run(graph, inputs, cpu_device(), kPassesOff), expected, for_codes(4 * depth)));
    const GpuSample on_gpus(round, 40);
    expect_on_gpus(graph, inputs, expected, for_codes(4 * depth), kPassesOff);
  }
}

TEST(CompressedWeights, AreExpandedFirstIfAReshapeCutsAcrossTheirBlocks) {
  Graph graph;
  const Value weights = format_named("by input channel").add_to(graph, {96, 100});
  graph.output("y", matmul(only_input(graph, {3, 150}), reshape(weights, {150, 64})));
  EXPECT_THAT(steps_of(graph), ElementsAre("dequantize", "matvec"));
  expect_like_reference(graph, for_codes(150));
}

TEST(CompressedWeights, StayCompressedWhenAGateSplitsThemInHalves) {
  for (const auto* name : {"by block", "4-bit table by group", "sparse f16"}) {
    Graph graph;
    const Value stored = widen(format_named(name).add_to(graph, {40, 1068}));
    const Value both = matmul(only_input(graph, {30, 1068}), mark(transpose(stored), f16));
    const std::vector<Value> halves = split(both, -1, {20, 20});
    graph.output("y", apply(Fn::tanh, halves[0]) + halves[1]);
    EXPECT_THAT(steps_of(graph), ElementsAre("matmul"));
    expect_like_reference(graph, for_codes(1068));
  }
}

TEST(CompressedWeights, ExpandOnlyTheRowsThatAFixedIndexOrASliceTakes) {
  Graph graph;
  const Value table = format_named("by channel").add_to(graph, {100, 96});
  graph.output("row", gather(table, scalar(graph, i32, -2), 0));
  graph.output("rows", slice(table, 0, 90, 3, -4));
  EXPECT_THAT(steps_of(graph), testing::Not(testing::Contains("dequantize")));
  expect_like_reference(graph, kSameBits);
}

TEST(CompressedWeights, MayHaveScalesThatAreCompressedThemselves) {
  Graph graph;
  Compressed weights = Compressed::of(format_named("bare 3-bit").add_to(graph, {96, 192}));
  weights.scale = format_named("by channel").add_to(graph, {96, 96});
  graph.output("y", matmul(only_input(graph, {2, 96}), widen(dequantize(weights))));
  EXPECT_THAT(steps_of(graph), ElementsAre("matmul"));
  expect_like_reference(graph, for_codes(96));
}

}  // namespace
}  // namespace pippin::test
