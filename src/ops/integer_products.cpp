#include "ops/integer_products.h"

#include "ir/typing.h"
#include "ops/dequantize.h"
#include "ops/ops.h"
#include "ops/product_shapes.h"

namespace pippin {
namespace {

void require_codes(const Typing& in, DType to) {
  in.require(to == DType::i32 || to == DType::f32, "the result must be i32 or f32");
  for (size_t i = 0; i < 2; ++i) {
    const Type& zero_point = in[i + 2];
    in.require(is_byte(in[i].dtype), "expected i8 or u8");
    in.require(zero_point.dtype == in[i].dtype && zero_point.rank() == in[i].rank(),
               "a zero point differs from its operand in type or rank");
    in.require_broadcast(zero_point.shape, in[i].shape);
  }
}

Dim filter_size(Value weights) {
  return element_count(Shape(weights.shape().begin() + 1, weights.shape().end()));
}

/// The codes less their zero point. Constants stay compressed.
Value centred(Value codes, Value zero_point, DType dtype) {
  const Value stored = codes.as<Transpose>() ? codes.operand(0) : codes;
  if (dtype != DType::f32 || !stored.as<Constant>() || !zero_point.as<Constant>())
    return cast(codes, dtype) - cast(zero_point, dtype);

  Graph& graph = codes.graph();
  if (stored != codes) {
    zero_point = graph.add(Transpose{inverse(codes.as<Transpose>()->order)}, {zero_point});
  }
  const Extents blocks = evaluate(zero_point.shape(), {});
  Compressed tensor = Compressed::of(stored);
  tensor.scale =
      graph.constant(tensor_of(DType::f32, blocks, std::vector(element_count(blocks), 1.0F)));
  tensor.offset = zero_point;
  return stored == codes ? dequantize(tensor) : graph.add(codes->op, {dequantize(tensor)});
}

/// With the rank of the codes.
Value zero_point_of(const Codes& codes) {
  const Value given = codes.zero_point ? codes.zero_point : scalar_like(codes.values, 0);
  Shape shape = given.shape();
  shape.insert(shape.begin(), std::max(codes.values.rank() - given.rank(), 0), 1);
  return reshape(given, shape);
}

Value add_product(Op op, const Codes& x, const Codes& weights) {
  return x.values.graph().add(std::move(op),
                              {x.values, weights.values, zero_point_of(x), zero_point_of(weights)});
}

}  // namespace

Type IntegerMatMul::infer(const Typing& in) const {
  require_codes(in, to);
  return {to, matmul_shape(in)};
}

Value IntegerMatMul::decompose(std::span<const Value> in) const {
  const Value a = centred(in[0], in[2], to);
  return matmul(a, centred(in[1], in[3], to));
}

Attributes IntegerConv::attributes() {
  Attributes all = conv.attributes();
  all.push_back({"to", &to});
  return all;
}

Type IntegerConv::infer(const Typing& in) const {
  require_codes(in, to);
  return {to, conv_shape(conv, in)};
}

/// Only floats can be convolved, and f32 holds every integer up to 2²⁴.
Value IntegerConv::decompose(std::span<const Value> in) const {
  const bool fits_f32 =
      to == DType::f32 || provably_at_most(filter_size(in[1]), (1 << 24) / kLargestByteProduct);
  const DType dtype = fits_f32 ? DType::f32 : DType::f64;
  const Value x = centred(in[0], in[2], dtype);
  const Value sums = pippin::conv(x, centred(in[1], in[3], dtype), conv);
  return cast(fits_f32 ? sums : cast(sums, DType::i64), to);
}

Value integer_matmul(const Codes& a, const Codes& b, DType to) {
  const auto unsqueezed = [](const Codes& vector, int64_t axis) {
    return Codes{unsqueeze(vector.values, {axis}), unsqueeze(zero_point_of(vector), {axis})};
  };
  if (b.values.rank() == 1) return squeeze(integer_matmul(a, unsqueezed(b, 1), to), {-1});
  if (a.values.rank() == 1) return squeeze(integer_matmul(unsqueezed(a, 0), b, to), {-2});
  return add_product(IntegerMatMul{to}, a, b);
}

Value integer_conv(const Codes& x, const Codes& weights, const Conv& op, DType to) {
  return add_product(IntegerConv{op, to}, x, weights);
}

Dim depth_of(Value product) {
  return conv_of(product) ? filter_size(product.operand(1)) : product.operand(0).dim(-1);
}

}  // namespace pippin
