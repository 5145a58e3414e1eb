// Ops on 8-bit tensors. Each is its float op between a dequantisation and a quantisation, in which
// form a device may run it on the integers.

#include "import/activations.h"
#include "import/arranging.h"
#include "import/layers.h"
#include "import/onnx/microsoft.h"
#include "import/onnx/quantization.h"
#include "ops/ops.h"

namespace pippin::importer::onnx {
namespace {

/// The inputs from `first` on are codes, their scale and their zero point.
Value real(OpReader& op, size_t first) {
  return dequantize_linear(op.input(first), op.input(first + 1), op.optional_input(first + 2));
}

/// The input after `scale` is the zero point. Without one, the codes are of the first input's type.
Value coded(OpReader& op, Value y, size_t scale) {
  const Value zero_point = op.optional_input(scale + 1);
  const DType dtype = (zero_point ? zero_point : op.input(0)).dtype();
  check(is_integer(dtype), "expected to quantise to integers, but found {}", dtype);
  return quantize_linear(y, op.input(scale), zero_point, dtype);
}

template <Value (*function)(OpReader&, Value)>
Value qlinear_unary(OpReader& op) {
  return coded(op, function(op, real(op, 0)), 3);
}

template <Fn fn>
Value qlinear_binary(OpReader& op) {
  const Value a = real(op, 0);
  return coded(op, apply(fn, a, real(op, 3)), 6);
}

Value logistic(OpReader&, Value x) { return sigmoid(x); }

Value leaky(OpReader& op, Value x) {
  return leaky_relu(x, scalar_like(x, op.real("alpha", 0.01F)));
}

/// The attribute `opset` says which Softmax it stands for.
Value softmax_of_opset(OpReader& op, Value x) {
  const int axis = x.axis(op.integer("axis", -1));
  if (op.attribute("opset").integer() >= 13) return softmax(x, axis);
  return reshape(softmax(flatten(x, axis), 1), x.shape());
}

Value global_average(OpReader&, Value x) { return mean(x, axes_from(2, x), KeepDims::yes); }

template <Value (*pooling)(OpReader&, Value)>
Value in_either_layout(OpReader& op, Value x) {
  spatial_rank(x);
  if (!op.flag("channels_last")) return pooling(op, x);
  AxisList to_front = axes_from(0, x);
  AxisList to_back = to_front;
  std::rotate(to_front.begin() + 1, to_front.end() - 1, to_front.end());
  std::rotate(to_back.begin() + 1, to_back.begin() + 2, to_back.end());
  return transpose(pooling(op, transpose(x, to_front)), to_back);
}

Value import_concat(OpReader& op) {
  std::vector<Value> parts{real(op, 2)};
  while (op.has_input(2 + 3 * parts.size())) parts.push_back(real(op, 2 + 3 * parts.size()));
  return coded(op, concat(parts, op.attribute("axis").integer()), 0);
}

Value import_where(OpReader& op) {
  const Value a = real(op, 1);
  return coded(op, select(op.input(0), a, real(op, 4)), 7);
}

/// C is in the units of the product's sums, and the result is f32 unless it has a scale.
Value import_qgemm(OpReader& op) {
  enum : uint8_t { kA, kAScale, kAZero, kB, kBScale, kBZero, kC, kYScale };
  const auto operand = [&](size_t at, std::string_view transposed) {
    const bool is_transposed = op.flag(transposed);
    const Value x = dequantize_linear(input_of_rank(op, at, {2}), op.input(at + 1),
                                      op.optional_input(at + 2), is_transposed ? 0 : 1);
    return is_transposed ? transpose(x) : x;
  };
  const Value a = operand(kA, "transA");
  Value y = matmul(a, operand(kB, "transB"));
  if (op.has_input(kC)) {
    y = y + cast(op.input(kC), DType::f32) * (op.input(kAScale) * op.input(kBScale));
  }
  y = y * op.real("alpha", 1);
  return op.has_input(kYScale) ? coded(op, y, kYScale) : y;
}

constexpr Rule kMicrosoftQuantizedRules[] = {
    {"com.microsoft.QGemm", import_qgemm},
    {"com.microsoft.QLinearAdd", qlinear_binary<Fn::add>},
    {"com.microsoft.QLinearAveragePool", qlinear_unary<in_either_layout<average_pool>>},
    {"com.microsoft.QLinearConcat", import_concat},
    {"com.microsoft.QLinearGlobalAveragePool", qlinear_unary<in_either_layout<global_average>>},
    {"com.microsoft.QLinearLeakyRelu", qlinear_unary<leaky>},
    {"com.microsoft.QLinearMul", qlinear_binary<Fn::mul>},
    {"com.microsoft.QLinearSigmoid", qlinear_unary<logistic>},
    {"com.microsoft.QLinearSoftmax", qlinear_unary<softmax_of_opset>},
    {"com.microsoft.QLinearWhere", import_where},
};

}  // namespace

std::span<const Rule> microsoft_quantized_rules() { return kMicrosoftQuantizedRules; }

}  // namespace pippin::importer::onnx
