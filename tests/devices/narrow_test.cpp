// Products in bf16 and on 8-bit integers.

#include "devices/cpu/kernel_set.h"
#include "ops/dequantize.h"
#include "ops/integer_products.h"
#include "ops/ops.h"
#include "runtime/session.h"
#include "support/opencl.h"

namespace pippin::test {
namespace {

using testing::ElementsAre;

constexpr CompileOptions kBf16{Precision::bf16};

struct ConvCase {
  Extents input;
  Extents weights;
  Conv op;
};

/// A graph and its inputs, which are drawn as they are added.
class Narrow : public testing::Test {
 protected:
  void start_over() {
    graph_ = Graph();
    inputs_.clear();
  }

  /// Floats that bf16 holds exactly, or bytes from their whole range.
  Tensor drawn(DType dtype, const Extents& shape) {
    const Tensor tensor(dtype, shape);
    if (is_float(dtype)) {
      copy_elements(random_tensor(random_, bf16, shape), tensor);
    } else {
      for (int64_t i = 0; i < tensor.element_count(); ++i)
        write_as(dtype, tensor.data(), i, random_.below(256));
    }
    return tensor;
  }

  Value given(const Tensor& tensor, bool is_constant = false) {
    if (is_constant) return graph_.constant(tensor);
    inputs_.push_back(tensor);
    return graph_.input(text("x{}", inputs_.size()), {tensor.dtype(), shape_of(tensor.shape())});
  }

  /// With its axes in any order in memory, or else with axis 1 last.
  Value laid_out(DType dtype, const Extents& shape, bool is_constant = false) {
    Axes order = all_axes(shape.size());
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
    if (random_.one_in(2)) order = random_.permutation(shape.size());
    const Value stored = given(drawn(dtype, permuted(shape, order)), is_constant);
    return graph_.add(Transpose{inverse(order)}, {stored});
  }

  Codes activations(const Extents& shape) {
    const DType dtype = random_.pick({i8, u8});
    const Value values = laid_out(dtype, shape);
    return {values, given(drawn(dtype, {}), random_.one_in(2))};
  }

  /// Half are centred, which the fastest tile needs. The others have a zero point for each output.
  Codes weights(const Extents& shape, size_t output_axis) {
    const DType dtype = random_.pick({i8, u8});
    const Value values = laid_out(dtype, shape, !random_.one_in(3));
    if (random_.one_in(2)) return {values, scalar(graph_, dtype, dtype == u8 ? 128 : 0)};
    Extents outputs = Extents::filled(shape.size(), 1);
    outputs[output_axis] = shape[output_axis];
    return {values, given(drawn(dtype, outputs), !random_.one_in(3))};
  }

  std::pair<Extents, Extents> random_matmul() {
    const int64_t depth = random_.pick({0, 1, 2, 3, 4, 7, 16, 65, 130});
    Extents left{random_.between(1, 15), depth};
    Extents right{depth, random_.pick({1, 9, 16, 17, 40, 64, 65, 130})};
    if (random_.one_in(3)) left = {2, left[0], depth};
    if (random_.one_in(4)) right = {2, depth, right[1]};
    return {left, right};
  }

  ConvCase random_conv() {
    const int64_t groups = random_.pick({1, 1, 2, 3});
    const int64_t channels = random_.pick({1, 2, 3, 4, 5, 8});
    ConvCase one{{random_.between(1, 2), groups * channels},
                 {groups * random_.pick({1, 5, 16, 35}), channels},
                 {{}, groups}};
    const bool is_padded = random_.one_in(2);
    for (int64_t axes = random_.between(1, 3), axis = 0; axis < axes; ++axis) {
      Sliding& sliding = one.op.sliding;
      one.weights.push_back(random_.between(1, axes == 3 ? 2 : 3));
      sliding.strides.push_back(random_.between(1, 2));
      sliding.dilations.push_back(random_.between(1, 2));
      sliding.before.emplace_back(is_padded ? random_.below(2) : 0);
      sliding.after.emplace_back(is_padded ? random_.below(3) : 0);
      one.input.push_back(sliding.extent(axis, one.weights.back()).value() +
                          random_.below(9 / axes));
    }
    return one;
  }

  void expect_right(Value y, Tolerance tolerance = kSameBits, CompileOptions options = kPassesOn) {
    graph_.output("y", y);
    expect_on_cpu(graph_, inputs_, run_reference(graph_, inputs_), tolerance, options,
                  random_.bits());
  }

  /// In the form that importers give them.
  Value dequantized(Value codes, double scale, double zero_point) {
    const Value zero = cast(scalar(graph_, codes.dtype(), zero_point), f32);
    return (cast(codes, f32) - zero) * scale;
  }
  static Value quantized(Value x, double scale, double zero_point, DType dtype) {
    return cast(apply(Fn::round, x / scale) + zero_point, dtype);
  }

  /// With powers of two for scales, a product of floats is exact too.
  Value compressed(const Extents& shape, size_t scaled_axis) {
    Compressed tensor = Compressed::of(graph_.constant(drawn(i8, shape)));
    Extents blocks = Extents::filled(shape.size(), 1);
    std::vector<double> scales(blocks[scaled_axis] = shape[scaled_axis]);
    for (double& scale : scales) scale = random_.pick({0x1p-9, 0x1p-8});
    tensor.scale = graph_.constant(floats(blocks, scales));
    return dequantize(tensor);
  }

  Graph graph_;
  Tensors inputs_;
  Random random_{1};
};

class Bf16Products : public Narrow {};
class IntegerProducts : public Narrow {};
class QuantizedGraphs : public Narrow {};

TEST_F(Bf16Products, MatMulsMatchTheReference) {
  for (int i = 0; i < 30; ++i) {
    const GpuSample on_gpus(i, 8);
    start_over();
    auto [left, right] = i == 0 ? std::pair(Extents{7, 2101}, Extents{2101, 17}) : random_matmul();
    if (i == 1) std::tie(left, right) = std::pair(Extents{601, 5}, Extents{5, 20});
    SCOPED_TRACE(text("{} by {}", left, right));
    const Value x = laid_out(f32, left);
    const auto product = [&, &right = right] {
      return matmul(x, widen(laid_out(random_.pick({f32, bf16}), right, random_.one_in(2))));
    };
    Value y = relu(product() + given(drawn(f32, {right.back()})));
    if (i % 3 == 2) y = y - product();
    expect_right(y, {4e-7 * static_cast<double>(left.back() + 4)}, kBf16);
  }
}

TEST_F(Bf16Products, ConvsMatchTheReference) {
  for (int i = 0; i < 30; ++i) {
    start_over();
    const auto [input, shape, op] = random_conv();
    SCOPED_TRACE(text("{} by {}", input, shape));
    const Value x = laid_out(f32, input);
    expect_right(conv(x, laid_out(f32, shape, random_.one_in(2)), op), {2e-5}, kBf16);
  }
}

TEST_F(Bf16Products, AttentionMatchesTheReference) {
  for (const auto& [keys, size] :
       {std::pair<int64_t, int64_t>{1, 1}, {37, 7}, {515, 16}, {9, 81}}) {
    start_over();
    SCOPED_TRACE(text("{} keys of {}", keys, size));
    const Value q = laid_out(f32, {2, 33, size});
    const Value k = laid_out(f32, {2, keys, size});
    const Value v = laid_out(f32, {2, keys, size + 1});
    // The values are exact, so all of the error comes from rounding their weights.
    expect_right(graph_.add(Attention{0.7}, {q, k, v}), {0x1p-8}, kBf16);
  }
}

TEST_F(Bf16Products, RoundOnlyWhenAskedAndWhereTheProcessorGains) {
  // Two ties, which go to even, and then what must survive.
  const Tensor x = floats({5, 1}, {1 + 0x1p-8, 1 + 0x3p-8, kInf, kNaN, -0x1p-100});
  const Tensor rounded = floats({5, 1}, {1, 1 + 0x1p-6, kInf, kNaN, -0x1p-100});
  const Value fed = given(x);
  graph_.output("y", matmul(fed, graph_.constant(floats({1, 1}, {1}))));
  const bool rounds = cpu::best_kernels().word_dot(cpu::Arithmetic::bf16) != nullptr;
  EXPECT_TRUE(agree(run(graph_, inputs_, cpu_device(), kBf16)[0], rounds ? rounded : x));
  EXPECT_TRUE(agree(run(graph_, inputs_, cpu_device(), {Precision::automatic})[0], x));
}

TEST_F(IntegerProducts, MatMulsAreExact) {
  for (int i = 0; i < 50; ++i) {
    const GpuSample on_gpus(i, i < 2 ? 1 : 11);
    start_over();
    auto [left, right] = i < 4 ? std::pair(Extents{7, 2101}, Extents{2101, 17}) : random_matmul();
    if (i == 4) std::tie(left, right) = std::pair(Extents{601, 4}, Extents{4, 20});
    SCOPED_TRACE(text("{} by {}", left, right));
    const Codes x = activations(left);
    const DType to = i % 2 == 0 ? i32 : f32;
    const int64_t largest_sum = left.back() * kLargestByteProduct;
    const bool gpus_round = to == f32 && largest_sum > 1 << 24;  // They sum in f32.
    {
      const WithoutGpus for_now(gpus_round);
      expect_right(integer_matmul(x, weights(right, right.size() - 1), to));
    }
    if (gpus_round) {
      expect_on_gpus(graph_, inputs_, run_reference(graph_, inputs_),
                     {1e-6 * static_cast<double>(largest_sum)});
    }
    EXPECT_THAT(steps_of(graph_), testing::Not(testing::Contains("reference")));
  }
}

TEST_F(IntegerProducts, ConvsAreExact) {
  for (int i = 0; i < 50; ++i) {
    const GpuSample on_gpus(i, 10);
    start_over();
    const auto [input, shape, op] = random_conv();
    SCOPED_TRACE(text("{} by {}", input, shape));
    const Codes x = activations(input);
    expect_right(integer_conv(x, weights(shape, 0), op, random_.pick({i32, f32})));
  }
}

TEST_F(IntegerProducts, NeverSaturate) {
  for (const DType left : {i8, u8}) {
    for (const DType right : {i8, u8}) {
      start_over();
      const auto extreme = [&](DType dtype, const Extents& shape) {
        return integers(shape, std::vector<int64_t>(64, dtype == i8 ? -128 : 255), dtype);
      };
      const Value a = given(extreme(left, {1, 64}));
      graph_.output("y", integer_matmul({a}, {given(extreme(right, {64, 1}), true)}, i32));
      const int64_t sum = int64_t{64} * (left == i8 ? -128 : 255) * (right == i8 ? -128 : 255);
      expect_on_cpu(graph_, inputs_, {integers({1, 1}, {sum}, i32)}, kSameBits);
    }
  }
}

TEST_F(IntegerProducts, TakeAZeroPointForEachRow) {
  const Value a = given(drawn(u8, {3, 5}));
  const Codes rows{a, given(drawn(u8, {3, 1}))};
  expect_right(integer_matmul(rows, weights({5, 4}, 1), i32));
}

TEST_F(IntegerProducts, ServeMatMulsOfBytes) {
  for (const DType dtype : {i8, i32}) {
    start_over();
    const Value a = cast(given(drawn(i8, {5, 9})), dtype);
    expect_right(matmul(a, cast(given(drawn(i8, {9, 4}), true), dtype)));
    EXPECT_THAT(steps_of(graph_), ElementsAre("matmul_int8"));
  }
}

TEST_F(IntegerProducts, RequantiseWithTheBitsOfSeparateOps) {
  for (int mix = 0; mix < 64; ++mix) {
    SCOPED_TRACE(text("mix {}", mix));
    const GpuSample on_gpus(mix, 21);
    start_over();
    const Extents shape{random_.between(1, 11), random_.pick({16, 64, 80, 19})};
    const auto bytes = [&] { return random_.pick({i8, u8}); };
    const Codes x = activations({shape[0], 6});
    Value y = integer_matmul(x, weights({6, shape[1]}, 1), f32);
    y = y * given(drawn(f32, {shape[1]}), true);
    if ((mix & 1) != 0) y = given(awkward_tensor(random_, f32, shape)) + y;
    if ((mix & 2) != 0) y = dequantized(quantized(y, 97.3, 11, bytes()), 93.1, 11);
    if ((mix & 4) != 0)
      y = dequantized(given(drawn(bytes(), shape)), random_.pick({1.0, 37.7}), 3) + y;
    if ((mix & 8) != 0) y = minimum(relu(y), scalar_like(y, 9000));
    if ((mix & 16) != 0) y = -y;  // Leaves something for the program to do.
    expect_right((mix & 32) != 0 ? quantized(y, 61.7, 5, bytes()) : y);
  }
}

TEST_F(QuantizedGraphs, AResidualBlockStaysInBytes) {
  for (const DType dtype : {i8, u8}) {
    start_over();
    const double middle = dtype == u8 ? 120 : -3;
    const auto layer = [&](Value x, int64_t window) {
      const Shape padding(2, window / 2);
      const Value y = conv(x, compressed({16, x.dim(1).value(), window, window}, 0),
                           {{{1, 1}, {1, 1}, padding, padding}});
      return y + graph_.constant(drawn(f32, {16, 1, 1}));
    };
    const auto stored = [&](Value x) {
      return dequantized(quantized(x, 4, middle, dtype), 4, middle);
    };
    Value x = stored(layer(dequantized(given(drawn(dtype, {1, 3, 9, 8})), 0.5, middle), 3));
    x = stored(pool(x, {Pool::Kind::max, {3, 3}, {{2, 2}, {1, 1}, {1, 1}, {1, 1}}}));
    // Exporters interleave the branches so.
    const Value left = layer(x, 1);
    const Value right = layer(x, 3);
    const Value sum = stored(right) + stored(left);
    expect_right(quantized(relu(sum), 8, middle, dtype));
    EXPECT_THAT(steps_of(graph_), ElementsAre("conv_int8", "pool_int8", "conv_int8", "conv_int8"));

    const auto model = compile(graph_);
    const Tensors outputs = model->run(views_of(inputs_));
    int64_t bytes = 0;
    Session(*model).run(views_of(inputs_), views_of(outputs),
                        [&](const Step& step, const Frame&) { bytes = step.bytes; });
    EXPECT_LT(bytes, 16 * 16 * 9 * 2 + 4 * 16 * 20 * 2) << "the shortcut went by f32";
  }
}

TEST_F(QuantizedGraphs, OnlyScalesThatTheSumsShareAreTakenOutOfThem) {
  const auto steps = [&](size_t weight_axis, const Extents& input_scales) {
    start_over();
    const Value codes = given(drawn(u8, {2, 3, 8}));
    const std::vector<double> halves(element_count(input_scales), 0.5);
    const Value x = cast(codes, f32) * graph_.constant(floats(input_scales, halves));
    expect_right(matmul(reshape(x, {6, 8}), transpose(compressed({16, 8}, weight_axis))));
    return steps_of(graph_);
  };
  EXPECT_THAT(steps(0, {}), ElementsAre("matmul_int8"));
  EXPECT_THAT(steps(1, {}), ElementsAre("elementwise", "matmul"));
  EXPECT_THAT(steps(0, {8}), ElementsAre("elementwise", "matmul"));
}

TEST_F(QuantizedGraphs, MaxPoolingKeepsItsMeaning) {
  for (int i = 0; i < 30; ++i) {
    const GpuSample on_gpus(i, 8);
    start_over();
    const auto [input, shape, op] = random_conv();
    SCOPED_TRACE(text("{} by {}", input, shape));
    const Value codes = laid_out(random_.pick({i8, u8}), input);
    const Pool peaks{Pool::Kind::max, spatial(shape), op.sliding};
    graph_.output("codes", pool(codes, peaks));
    const Value y = pool(dequantized(codes, random_.pick({0.3, 0.3, -0.3}), 7), peaks);
    graph_.output("floats", y);
    expect_right(quantized(y, random_.pick({0.3, 0.4}), random_.pick({7, 8}), codes.dtype()));
  }
}

}  // namespace
}  // namespace pippin::test
