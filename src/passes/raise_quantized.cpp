// Every format spells quantising and dequantising out as casts and arithmetic, and this pass finds
// the integers behind them.

#include <algorithm>
#include <cmath>

#include "ops/dequantize.h"
#include "ops/integer_products.h"
#include "ops/sources.h"
#include "passes/passes.h"
#include "passes/patterns.h"
#include "passes/rewrite.h"

namespace pippin {
namespace {

/// No pattern looks through more views in a row.
constexpr int kMaxViews = 8;

/// (codes - zero point) · scale. All three have one rank.
struct Dequantized {
  Codes codes;
  Value scale;

  bool is_per_tensor() const { return varies_only_along(-1); }

  bool varies_only_along(int axis) const {
    return std::ranges::all_of(all_axes(scale.rank()), [&](int other) {
      const auto fits = [&](Value part) {
        return part.dim(other) == 1 ||
               (other == axis && part.dim(other) == codes.values.dim(other));
      };
      return fits(scale) && (!codes.zero_point || fits(codes.zero_point));
    });
  }

  /// After an op that only picks or moves elements: any, if it is per tensor, or else a transpose.
  Dequantized after(const Op& op) const {
    const Value values = scale.graph().add(op, {codes.values});
    const auto follow = [&](Value part) {
      if (!part) return part;
      return is_per_tensor() ? reshape(part, Shape(values.rank(), 1))
                             : part.graph().add(op, {part});
    };
    return {{values, follow(codes.zero_point)}, follow(scale)};
  }

  Value in_floats() const {
    const Value steps = cast(codes.values, DType::f32);
    return (codes.zero_point ? steps - cast(codes.zero_point, DType::f32) : steps) * scale;
  }
};

/// The 8-bit integers that `value` is a cast of.
Value bytes_behind(Value value, int views = 0) {
  if (value.as<Cast>() && is_byte(value.operand(0).dtype())) return value.operand(0);
  if ((!value.as<Reshape>() && !value.as<Transpose>()) || views == kMaxViews) return {};
  const Value source = bytes_behind(value.operand(0), views + 1);
  return source ? value.graph().add(value->op, {source}) : source;
}

/// The one number in a constant, perhaps reshaped or widened. Null stands for 0.
std::optional<double> number_in(Value value) {
  if (!value) return 0;
  while (value.as<Reshape>() || is_widening(value) ||
         (value.as<Cast>() && value.dtype() == DType::f32 && is_byte(value.operand(0).dtype()))) {
    value = value.operand(0);
  }
  const auto* dims = value.as<Dims>();
  if (!dims || dims->values.size() != 1 || !dims->values[0].is_constant()) return scalar_of(value);
  return static_cast<double>(dims->values[0].value());
}

/// Whether multiplying steps by it keeps their order, and dividing by it gives them back.
bool is_ordinary(std::optional<double> scale) { return scale > 0x1p-100 && scale < 0x1p100; }

std::optional<Dequantized> match_compressed(Value value) {
  const Compressed tensor = Compressed::of(value);
  const DType dtype = tensor.codes.dtype();
  if (tensor.mask || tensor.table || !tensor.scale || !is_byte(dtype) || tensor.bits != 8 ||
      (tensor.offset && tensor.offset->dtype() != dtype))
    return std::nullopt;
  Value zero_point = tensor.offset.value_or(Value());
  if (zero_point.as<Broadcast>() && zero_point.operand(0).rank() == value.rank())
    zero_point = zero_point.operand(0);
  return Dequantized{{reshape(tensor.codes, value.shape()), zero_point}, widen(*tensor.scale)};
}

/// What is subtracted from codes, in their type: a cast of it, or a number that it holds.
Value zero_point_behind(Value term, DType dtype) {
  if (const Value bytes = bytes_behind(term)) return bytes.dtype() == dtype ? bytes : Value();
  const double number = number_in(term.as<Cast>() ? term.operand(0) : term).value_or(NAN);
  const double low = dtype == DType::i8 ? INT8_MIN : 0;
  if (number != std::round(number) || number < low || number > low + UINT8_MAX) return {};
  return scalar(term.graph(), dtype, number);
}

/// The zero point and the scale may each be left out.
std::optional<Dequantized> match_spelled_out(Value value) {
  if (value.dtype() != DType::f32) return std::nullopt;
  const bool is_scaled = is_applied(Fn::mul, value);
  const Value steps = is_scaled ? value.operand(0) : value;
  const bool is_shifted = is_applied(Fn::sub, steps);
  const Value codes = bytes_behind(is_shifted ? steps.operand(0) : steps);
  if (!codes || codes.shape() != value.shape()) return std::nullopt;
  const Value zero_point =
      is_shifted ? zero_point_behind(steps.operand(1), codes.dtype()) : Value();
  if (is_shifted && !zero_point) return std::nullopt;
  const Value scale = is_scaled ? value.operand(1) : scalar_like(value, 1);

  const auto with_rank = [&](Value part) {
    if (!part) return part;
    Shape shape = part.shape();
    shape.insert(shape.begin(), value.rank() - part.rank(), 1);
    return reshape(part, shape);
  };
  return Dequantized{{codes, with_rank(zero_point)}, with_rank(scale)};
}

std::optional<Dequantized> match_dequantized(Value value, int views = 0) {
  if (is_widening(value) && value.operand(0).as<Dequantize>()) value = value.operand(0);
  if (value.as<Dequantize>()) return match_compressed(value);
  if (!value.as<Reshape>() && !value.as<Transpose>() && !value.as<Slice>())
    return match_spelled_out(value);
  const auto source =
      views < kMaxViews ? match_dequantized(value.operand(0), views + 1) : std::nullopt;
  if (!source || (!source->is_per_tensor() && !value.as<Transpose>())) return std::nullopt;
  return source->after(value->op);
}

/// Depthwise convs are no faster on integers, and batched matmuls are left to become attention.
Value raise_product(Value product) {
  const auto* conv = product.as<Conv>();
  const Value given = product.operand(1);
  if (conv ? conv->groups > 1 && given.dim(1) == 1 : given.rank() != 2) return {};
  const auto x = match_dequantized(product.operand(0));
  const auto weights = x && x->is_per_tensor() ? match_dequantized(given) : std::nullopt;
  if (!weights || !weights->varies_only_along(conv ? 0 : 1)) return {};

  const Value scale = reshape(x->scale, {}) * weights->scale;
  if (!conv) return integer_matmul(x->codes, weights->codes, DType::f32) * scale;
  return integer_conv(x->codes, weights->codes, *conv, DType::f32) * squeeze(scale, {-1});
}

/// Of bytes, or of bytes that were cast to i32 for it.
Value raise_integer_matmul(Value product) {
  const auto bytes = [](Value x) {
    return is_byte(x.dtype()) ? x : x.dtype() == DType::i32 ? bytes_behind(x) : Value();
  };
  const Value a = bytes(product.operand(0));
  const Value b = bytes(product.operand(1));
  return a && b ? cast(integer_matmul({a}, {b}, DType::i32), product.dtype()) : Value();
}

/// A window that held nothing but padding would give -∞, for which there is no code.
bool always_meets_input(const Pool& op) {
  return std::ranges::all_of(all_axes(op.window.size()), [&](int axis) {
    const Dim most = op.window[axis] - 1;
    return op.sliding.dilations[axis] == 1 && provably_at_most(op.sliding.before[axis], most) &&
           provably_at_most(op.sliding.after[axis] + op.overhang_at(axis), most);
  });
}

Value raise_pool(Value value) {
  const Pool& op = *value.as<Pool>();
  if (op.kind != Pool::Kind::max || !always_meets_input(op)) return {};
  const auto x = match_dequantized(value.operand(0));
  if (!x || !x->is_per_tensor() || !is_ordinary(number_in(x->scale))) return {};
  return x->after(op).in_floats();
}

/// Quantising with the scale and the zero point of the last dequantising gives its codes back.
Value cancel_round_trip(Value value) {
  const bool is_shifted = is_applied(Fn::add, value.operand(0));
  const Value ratio =
      argument_of(Fn::round, is_shifted ? value.operand(0).operand(0) : value.operand(0));
  if (!is_applied(Fn::div, ratio)) return {};
  const auto scale = number_in(ratio.operand(1));
  const auto zero_point = number_in(is_shifted ? value.operand(0).operand(1) : Value());
  const auto x = match_dequantized(ratio.operand(0));
  if (!x || x->codes.values.type() != value.type() || !is_ordinary(scale) || !zero_point) return {};
  const bool is_same = number_in(x->scale) == scale && number_in(x->codes.zero_point) == zero_point;
  return is_same ? x->codes.values : Value();
}

Value raise_node(Value value) {
  if (value.as<MatMul>() && is_integer(value.dtype())) return raise_integer_matmul(value);
  if (value.as<Cast>() && is_byte(value.dtype())) return cancel_round_trip(value);
  if (value.dtype() != DType::f32) return {};
  if (value.as<MatMul>() || value.as<Conv>()) return raise_product(value);
  return value.as<Pool>() ? raise_pool(value) : Value();
}

}  // namespace

Graph raise_quantized(Graph graph) { return rewrite(std::move(graph), raise_node); }

}  // namespace pippin
