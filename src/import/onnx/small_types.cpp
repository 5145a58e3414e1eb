#include "import/onnx/small_types.h"

#include "import/activations.h"
#include "ops/dequantize.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/sparse_constant.h"
#include "ops/views.h"

namespace pippin::importer::onnx {
namespace {

using Specials = SmallType::Specials;

constexpr SmallType kSmallTypes[] = {
    {"i2", DType::i8, 2},
    {"u2", DType::u8, 2},
    {"i4", DType::i8, 4},
    {"u4", DType::u8, 4},
    {"f4e2m1", DType::f32, 4, 1, 1},
    {"f6e2m3", DType::f32, 6, 3, 1},
    {"f6e3m2", DType::f32, 6, 2, 3},
    {"f8e4m3fn", DType::f32, 8, 3, 7, Specials::highest},
    {"f8e4m3fnuz", DType::f32, 8, 3, 8, Specials::negative_zero},
    {"f8e5m2", DType::f32, 8, 2, 15, Specials::ieee},
    {"f8e5m2fnuz", DType::f32, 8, 2, 16, Specials::negative_zero},
    {"f8e8m0", DType::f32, 8, 0, 127, Specials::highest},
};

/// The value of each code of a float, in a tensor with `rank` axes of size 1 before the codes'.
Value table_of(Graph& graph, const SmallType& type, size_t rank) {
  std::vector<double> values(size_t{1} << type.bits);
  for (int code = 0; code < std::ssize(values); ++code) values[code] = type.decoded(code);
  Extents shape = Extents::filled(rank, 1);
  shape.push_back(std::ssize(values));
  shape.push_back(1);
  return graph.constant(tensor_of(DType::f32, shape, values));
}

/// What a float out of range becomes is undefined. It is zero here, as in ml_dtypes.
Value wrapped(Value x, const SmallType& type) {
  if (is_float(x.dtype())) {
    const Value fits =
        apply(Fn::logical_and, is_above(x, type.lowest() - 1), is_below(x, type.highest() + 1));
    return cast(select(fits, x, scalar_like(x, 0)), type.held_in);
  }
  const Value above_lowest = cast(x, DType::i64) - type.lowest();
  const Value kept =
      apply(Fn::bitwise_and, above_lowest, scalar_like(above_lowest, (1 << type.bits) - 1));
  return cast(kept + type.lowest(), type.held_in);
}

Value to_power_of_two(Value x, const SmallType& type, Rounding rounding) {
  const Value size = abs(x);
  const Value nearest = apply(Fn::round, clamp(apply(Fn::log2, size), -type.bias, type.bias));
  const Value powers = reshape(table_of(x.graph(), type, 0), {-1});
  const Value guess = cast(gather(powers, cast(nearest + type.bias, DType::i32), 0), x.dtype());
  const Value below = select(apply(Fn::less, size, guess), guess * 0.5, guess);
  const Value goes_up = apply(Fn::logical_and, apply(Fn::less, below, size),
                              apply(Fn::less_equal, below * rounding.threshold, size));
  const Value power = select(goes_up, below * 2, below);
  const Value held = clamp(power, type.lowest(), type.highest());
  const Value is_number = rounding.saturates ? apply(Fn::equal, x, x)
                                             : apply(Fn::logical_and, apply(Fn::equal, held, power),
                                                     is_below(size, INFINITY));
  return select(is_number, held, scalar_like(x, NAN));
}

/// A logarithm that is off at a power of two does no harm, since both steps round that alike.
Value to_nearest_float(Value x, const SmallType& type, Rounding rounding) {
  const int least = 1 - type.bias;
  const double highest = type.highest();
  const Value exponent =
      clamp(apply(Fn::floor, apply(Fn::log2, abs(x))), least, std::ilogb(highest));
  const Value doublings = cast(exponent - least, DType::i32);
  const Value step = cast(apply(Fn::shift_left, scalar_like(doublings, 1), doublings), x.dtype()) *
                     std::ldexp(1, least - type.mantissa_bits);
  Value y = apply(Fn::round, x / step) * step;
  if (type.specials == Specials::negative_zero) y = y + 0.0;
  if (type.specials == Specials::none) y = select(apply(Fn::equal, y, y), y, scalar_like(y, 0));
  if (rounding.saturates || type.specials == Specials::none) return clamp(y, -highest, highest);
  return select(is_above(abs(y), highest), y * (type.specials == Specials::ieee ? INFINITY : NAN),
                y);
}

/// Where each value of a sparse tensor lies, in row-major order.
std::vector<int64_t> places_of(const SparseTensorProto& tensor, ModelFile& file) {
  check(tensor.values.shape.size() == 1, "the sparse values of shape {} are not a list",
        tensor.values.shape);
  const int64_t count = tensor.values.shape[0];
  const Extents flat{element_count(tensor.shape)};
  const bool is_flat = tensor.indices.shape == Extents{count};
  const Extents& sizes = is_flat ? flat : tensor.shape;
  const Literal stored = tensor.indices.read(file);
  check(stored.view.dtype == DType::i64 &&
            (is_flat || stored.view.shape == Extents{count, std::ssize(sizes)}),
        "{} sparse values in {} cannot have the indices {}{}", count, tensor.shape,
        stored.view.dtype, stored.view.shape);

  const std::vector<int64_t> indices = elements_of<int64_t>(stored.view);
  check(!sizes.empty(), "a sparse tensor of no axes has no coordinates");
  std::vector<int64_t> places(count);
  auto index = indices.begin();
  for (int64_t& place : places) {
    for (const int64_t size : sizes) {
      check(*index >= 0 && *index < size, "the sparse index {} is out of range for a size of {}",
            *index, size);
      place = place * size + *index++;
    }
  }
  return places;
}

}  // namespace

double SmallType::decoded(int code) const {
  const int sign_bit = 1 << (mantissa_bits == 0 ? bits : bits - 1);
  const int magnitude = code % sign_bit;
  if (specials == Specials::highest && magnitude == sign_bit - 1) return NAN;
  if (specials == Specials::negative_zero && code == sign_bit) return NAN;
  if (mantissa_bits == 0) return std::ldexp(1, code - bias);

  const double sign = code < sign_bit ? 1 : -1;
  const int one = 1 << mantissa_bits;
  const int exponent = magnitude / one;
  const int mantissa = magnitude % one;
  if (specials == Specials::ieee && magnitude >= sign_bit - one) {
    return mantissa == 0 ? sign * INFINITY : NAN;
  }
  return sign *
         std::ldexp(exponent == 0 ? 2 * mantissa : one + mantissa, exponent - bias - mantissa_bits);
}

double SmallType::lowest() const {
  if (!is_float(held_in)) return held_in == DType::i8 ? -(1 << (bits - 1)) : 0;
  return mantissa_bits == 0 ? decoded(0) : -highest();
}

double SmallType::highest() const {
  if (!is_float(held_in)) return lowest() + (1 << bits) - 1;
  double best = 0;
  for (int code = 0; code < 1 << bits; ++code) {
    if (std::isfinite(decoded(code))) best = std::max(best, decoded(code));
  }
  return best;
}

DataType::DataType(const ElementType& type) : DataType() {
  for (const SmallType& candidate : kSmallTypes) {
    if (candidate.name == type.name()) small = &candidate;
  }
  dtype = small ? small->held_in : type.dtype();
}

Value constant_of(Graph& graph, const TensorProto& tensor, ModelFile& file) {
  const SmallType* small = DataType(tensor.type).small;
  const Value stored = graph.constant(tensor.read(file));
  if (!small) return stored;
  Compressed packed{{stored}, tensor.shape, small->bits};
  if (is_float(small->held_in)) packed.table = table_of(graph, *small, tensor.shape.size());
  return dequantize(packed);
}

Value constant_of(Graph& graph, const SparseTensorProto& tensor, ModelFile& file) {
  const std::vector<int64_t> places = places_of(tensor, file);
  if (const DataType type(tensor.values.type);
      !type.small && (type.dtype == DType::f32 || type.dtype == DType::f16)) {
    return sparse_constant(graph, type.dtype, tensor.shape, places,
                           elements_of<float>(tensor.values.read(file).view));
  }
  const Value values = constant_of(graph, tensor.values, file);
  const Value zeros = broadcast_to(scalar_like(values, 0), {element_count(tensor.shape)});
  const Indices indices{graph.constant(tensor_of(DType::i64, tensor.values.shape, places))};
  return reshape(scatter_at(zeros, indices, values, Update::replace, Negative::refused),
                 shape_of(tensor.shape));
}

Value cast_to_small(Value x, const SmallType& type, Rounding rounding) {
  if (!is_float(type.held_in)) return wrapped(x, type);
  if (x.dtype() != DType::f64) x = cast(x, DType::f32);
  return cast((type.mantissa_bits == 0 ? to_power_of_two : to_nearest_float)(x, type, rounding),
              DType::f32);
}

}  // namespace pippin::importer::onnx
