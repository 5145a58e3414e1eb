// Linear quantisation, of weights and of activations.

#include "import/activations.h"
#include "import/layers.h"
#include "import/onnx/op_reader.h"
#include "ops/dequantize.h"
#include "ops/ops.h"

namespace pippin::importer::onnx {
namespace {

/// Which elements of `x` share a scale and a zero point: all, those at one place along an axis, or
/// a block of neighbours along it.
class Granularity {
 public:
  explicit Granularity(OpReader& op)
      : x_(op.source(0).value), axis_(op.integer("axis", 1)), block_(op.integer("block_size", 0)) {
    check(block_ >= 0, "block_size is negative");
  }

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

DType read_type(OpReader& op, std::string_view name, DType fallback) {
  const int64_t code = op.integer(name, 0);
  return code == 0 ? fallback : element_type(code).dtype();
}

Value import_quantize_linear(OpReader& op) {
  op.ignore({"saturate"});  // It concerns only the 8-bit floats.
  const Granularity granularity(op);
  const Value zero_point = op.optional_input(2);
  const DType dtype = read_type(op, "output_dtype", zero_point ? zero_point.dtype() : DType::u8);
  check(is_integer(dtype), "expected to quantise to integers, but found {}", dtype);
  const DType precision = read_type(op, "precision", op.source(1).declared);
  check(precision != DType::f64, "a precision of f64 is not supported");

  // The quotient's own rounding can decide a step, so it is a cast and not a mark.
  const auto rounded = [&](Value x) {
    return is_narrow(precision) ? widen(cast(x, precision)) : x;
  };
  const Value ratio = cast(op.input(0), DType::f32) / granularity.spread(op.input(1));
  const Value steps = apply(Fn::round, rounded(ratio));
  return cast(zero_point ? steps + granularity.spread(zero_point) : steps, dtype);  // It saturates.
}

/// Constant bytes stay compressed, for the kernel that uses them to expand.
Results import_dequantize_linear(OpReader& op) {
  const Granularity granularity(op);
  const Value x = op.source(0).value;
  const Value zero_point = op.optional_input(2);
  const auto [scale, scale_type] = op.source(1);
  const DType dtype = read_type(op, "output_dtype", scale_type);
  check(is_integer(x.dtype()), "expected integers, but found {}", x.type());
  check(!zero_point || zero_point.dtype() == x.dtype(),
        "the zero point is not of the input's type");

  const bool is_constant =
      x.as<Constant>() && scale.as<Constant>() && (!zero_point || zero_point.as<Constant>());
  if (is_constant && size_of(x.dtype()) == 1 && dtype == scale_type && dtype != DType::bf16 &&
      granularity.has_equal_blocks()) {
    Compressed tensor = Compressed::of(x);
    tensor.scale = granularity.in_blocks(scale);
    if (zero_point) {
      tensor.offset = broadcast_to(granularity.in_blocks(zero_point), tensor.scale->shape());
    }
    return {{dequantize(tensor), dtype}};
  }
  Value steps = cast(x, DType::f32);
  if (zero_point) steps = steps - granularity.spread(zero_point);
  return {{steps * granularity.spread(scale), dtype}};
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
  return {cast(apply(Fn::round, x / scale) + zero_point, DType::u8), scale,
          cast(zero_point, DType::u8)};
}

constexpr Rule kRules[] = {
    {"DequantizeLinear", import_dequantize_linear},
    {"DynamicQuantizeLinear", import_dynamic_quantize_linear},
    {"QuantizeLinear", import_quantize_linear},
};

}  // namespace

std::span<const Rule> quantization_rules() { return kRules; }

}  // namespace pippin::importer::onnx
