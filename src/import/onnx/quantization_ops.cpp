// Linear quantisation, of weights and of activations.

#include "import/activations.h"
#include "import/layers.h"
#include "import/onnx/op_reader.h"
#include "import/onnx/quantization.h"
#include "ops/dequantize.h"
#include "ops/integer_products.h"
#include "ops/ops.h"

namespace pippin::importer::onnx {
namespace {

/// Which elements of `x` share a scale and a zero point: all, those at one place along an axis, or
/// a block of neighbours along it.
class Granularity {
 public:
  Granularity(Value x, int64_t axis, int64_t block = 0) : x_(x), axis_(axis), block_(block) {
    check(block_ >= 0, "block_size is negative");
  }
  explicit Granularity(OpReader& op)
      : Granularity(op.source(0).value, op.integer("axis", 1), op.integer("block_size", 0)) {}

  /// `values` with an axis for each of x's, along which it counts the blocks.
  Value in_blocks(Value values) const {
    Shape shape(x_.rank(), 1);
    if (element_count(values.shape()) == 1) return reshape(values, shape);
    if (block_ > 0) shape = x_.shape();
    shape[x_.axis(axis_)] = ceil_div(x_.dim(axis_), std::max<int64_t>(block_, 1));
    const Shape expected = block_ > 0 ? shape : Shape{x_.dim(axis_)};
    const std::string problem =
        text("expected a scale and a zero point of {}, but found {}", expected, values.type());
    check(values.rank() == std::ssize(expected), "{}", problem);
    for (int a = 0; a < values.rank(); ++a) {
      x_.graph().require({values.dim(a), Requirement::Relation::equal, expected[a], problem});
    }
    return reshape(values, shape);
  }

  /// `values` in f32, such that they broadcast to x.
  Value spread(Value values) const {
    values = cast(in_blocks(values), DType::f32);
    if (block_ <= 1 || element_count(values.shape()) == 1) return values;
    return gather(values, iota(x_.graph(), x_.dim(axis_)) / dim_value(x_.graph(), block_), axis_);
  }

  bool has_equal_blocks() const { return block_ == 0 || x_.dim(axis_).value() % block_ == 0; }

 private:
  Value x_;
  int64_t axis_;
  int64_t block_;
};

/// `zero_point` is in f32, or null. The cast saturates.
Value to_codes(Value ratio, Value zero_point, DType dtype) {
  const Value steps = apply(Fn::round, ratio);
  return cast(zero_point ? steps + zero_point : steps, dtype);
}

Value to_small_codes(Value ratio, Value zero_point, const SmallType& type, Rounding rounding) {
  if (is_float(type.held_in))
    return cast_to_small(zero_point ? ratio + zero_point : ratio, type, rounding);
  return clamp(to_codes(ratio, zero_point, type.held_in), type.lowest(), type.highest());
}

Results import_quantize_linear(OpReader& op) {
  const Rounding rounding{op.flag("saturate", true)};
  const Granularity granularity(op);
  const Value zero_point = op.has_input(2) ? granularity.spread(op.input(2)) : Value();
  const DataType type = op.data_type("output_dtype", zero_point ? op.type_of(2) : DType::u8);
  check(type.small || is_integer(type.dtype), "expected to quantise to integers, but found {}",
        type.dtype);
  const DType precision = op.data_type("precision", op.type_of(1)).dtype;
  check(precision != DType::f64, "a precision of f64 is not supported");

  // The quotient's own rounding can decide a step, so it is a cast and not a mark.
  const auto rounded = [&](Value x) {
    return is_narrow(precision) ? widen(cast(x, precision)) : x;
  };
  const Value ratio = rounded(cast(op.input(0), DType::f32) / granularity.spread(op.input(1)));
  return {{type.small ? to_small_codes(ratio, zero_point, *type.small, rounding)
                      : to_codes(ratio, zero_point, type.dtype),
           type}};
}

/// One of a small type is packed behind a `Dequantize`, which has no scale.
bool is_stored(Value x) {
  return x.as<Constant>() || (x.as<Dequantize>() && !x.as<Dequantize>()->has_scale);
}

/// Constant codes stay compressed, for the kernel that uses them to expand.
Value from_codes(const Granularity& granularity, Value x, Value scale, Value zero_point,
                 DType dtype) {
  check(!zero_point || zero_point.dtype() == x.dtype(),
        "the zero point is not of the input's type");

  const bool is_constant =
      is_stored(x) && is_stored(scale) && (!zero_point || is_stored(zero_point));
  if (is_constant && Compressed::of(x).bits <= 8 && dtype == scale.dtype() &&
      dtype != DType::bf16 && granularity.has_equal_blocks()) {
    Compressed tensor = Compressed::of(x);
    tensor.scale = granularity.in_blocks(scale);
    if (zero_point) {
      tensor.offset = broadcast_to(granularity.in_blocks(zero_point), tensor.scale->shape());
    }
    return dequantize(tensor);
  }
  Value steps = cast(x, DType::f32);
  if (zero_point) steps = steps - granularity.spread(zero_point);
  return steps * granularity.spread(scale);
}

Results import_dequantize_linear(OpReader& op) {
  const auto [scale, scale_type] = op.source(1);
  const DType dtype = op.data_type("output_dtype", scale_type).dtype;
  const DataType codes = op.type_of(0);
  check(codes.small || is_integer(codes.dtype), "expected integers, but found {}",
        op.input(0).type());
  return {
      {from_codes(Granularity(op), op.source(0).value, scale, op.optional_input(2), dtype), dtype}};
}

/// The range always takes in zero. If it is nothing more, the scale is 1.
Results import_dynamic_quantize_linear(OpReader& op) {
  constexpr double kSteps = 255;
  const Value x = op.input(0);
  const auto extreme = [&](Reduction kind) {
    return reduce(kind, x, axes_from(0, x), KeepDims::no);
  };
  const Value below_zero = relu(-extreme(Reduction::min));
  const Value range = relu(extreme(Reduction::max)) + below_zero;
  const Value scale = select(is_above(range, 0), range / kSteps, scalar_like(x, 1));
  const Value zero_point = apply(Fn::round, clamp(below_zero / scale, 0, kSteps));
  return {to_codes(x / scale, zero_point, DType::u8), scale, cast(zero_point, DType::u8)};
}

/// A scale or a zero point of an operand of a matmul. A list is for its rows or its columns, as
/// `axis` says, and anything of a higher rank broadcasts. Null stays null.
Value for_matrix(Value values, Value matrix, int64_t axis) {
  if (!values || values.rank() > 1) return values;
  return Granularity(matrix, axis).in_blocks(values);
}

Value one_number(Value value) {
  return value ? within("expected one number", [&] { return reshape(value, {}); }) : value;
}

Value matmul_of_codes(OpReader& op, size_t b_at, size_t a_zero_at, size_t b_zero_at, DType to) {
  const Value a = op.input(0);
  const Value b = op.input(b_at);
  const Codes left{a, for_matrix(op.optional_input(a_zero_at), a, -2)};
  return integer_matmul(left, {b, for_matrix(op.optional_input(b_zero_at), b, -1)}, to);
}

Value conv_of_codes(OpReader& op, size_t w_at, size_t x_zero_at, size_t w_zero_at, DType to) {
  const Codes x{op.input(0), one_number(op.optional_input(x_zero_at))};
  Codes weights{op.input(w_at), op.optional_input(w_zero_at)};
  if (weights.zero_point)
    weights.zero_point = Granularity(weights.values, 0).in_blocks(weights.zero_point);
  return integer_conv(x, weights, read_conv(op, x.values, weights.values), to);
}

/// The end of QLinearMatMul and of QLinearConv. `scale` is that of the sums.
Value requantized(OpReader& op, Value sums, Value scale) {
  const Value zero_point = one_number(op.input(7));
  check(is_byte(zero_point.dtype()), "expected i8 or u8, but found {}", zero_point.type());
  return to_codes(sums * (scale / one_number(op.input(6))), cast(zero_point, DType::f32),
                  zero_point.dtype());
}

Value import_qlinear_matmul(OpReader& op) {
  const Value sums = matmul_of_codes(op, 3, 2, 5, DType::f32);
  const auto scale = [&](size_t at, int64_t axis) {
    const Value given = op.input(at + 1);
    return element_count(given.shape()) == 1 ? one_number(given)
                                             : for_matrix(given, op.input(at), axis);
  };
  const Value a_scale = scale(0, -2);
  const Value both = a_scale * scale(3, -1);
  // A list for the rows or the columns may have an axis that a product with a vector has not.
  const bool has_vector = op.input(0).rank() == 1 || op.input(3).rank() == 1;
  check(!has_vector || both.rank() == 0,
        "a product with a vector takes one scale for each operand");
  return requantized(op, sums, both);
}

Value import_qlinear_conv(OpReader& op) {
  Value sums = conv_of_codes(op, 3, 2, 5, DType::f32);
  if (op.has_input(8)) sums = sums + per_channel(cast(op.input(8), DType::f32), sums);
  const Value w_scale = Granularity(sums, 1).in_blocks(op.input(4));
  return requantized(op, sums, one_number(op.input(1)) * w_scale);
}

constexpr Rule kQuantizationRules[] = {
    {"ConvInteger", [](OpReader& op) { return conv_of_codes(op, 1, 2, 3, DType::i32); }},
    {"DequantizeLinear", import_dequantize_linear},
    {"DynamicQuantizeLinear", import_dynamic_quantize_linear},
    {"MatMulInteger", [](OpReader& op) { return matmul_of_codes(op, 1, 2, 3, DType::i32); }},
    {"QLinearConv", import_qlinear_conv},
    {"QLinearMatMul", import_qlinear_matmul},
    {"QuantizeLinear", import_quantize_linear},
};

}  // namespace

Value quantize_linear(Value x, Value scale, Value zero_point, DType dtype) {
  const Granularity granularity(x, 1);
  const Value ratio = x / granularity.spread(scale);
  return to_codes(ratio, zero_point ? granularity.spread(zero_point) : Value(), dtype);
}

Value dequantize_linear(Value codes, Value scale, Value zero_point, int64_t axis) {
  check(is_integer(codes.dtype()), "expected integers, but found {}", codes.type());
  return from_codes({codes, axis}, codes, widen(scale), zero_point, DType::f32);
}

std::span<const Rule> quantization_rules() { return kQuantizationRules; }

}  // namespace pippin::importer::onnx
