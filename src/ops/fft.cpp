#include "ops/fft.h"

#include <bit>
#include <numbers>

#include "ir/typing.h"
#include "ops/axes.h"
#include "ops/ops.h"

namespace pippin {
namespace {

/// The longest transform that is one matmul. Its matrix is still small enough to be folded.
constexpr int64_t kMaxRadix = 32;

Value resized(Value x, int64_t axis, const Dim& size) {
  const Value kept = narrow(x, axis, 0, min(x.dim(axis), size));
  return pad(kept, axis, 0, size - kept.dim(axis), scalar_like(x, 0));
}

/// Complex numbers, each part with a last axis of 1.
struct Factor {
  static Factor of(Value z) { return {narrow(z, -1, 0, 1), narrow(z, -1, 1, 1)}; }
  Value pairs() const { return concat({real, imaginary}, -1); }
  Factor conjugate() const { return {real, -imaginary}; }

  Value real;
  Value imaginary;
};

Value times(Value z, const Factor& w) {
  const auto [real, imaginary] = Factor::of(z);
  return Factor{real * w.real - imaginary * w.imaginary, real * w.imaginary + imaginary * w.real}
      .pairs();
}

/// Unscaled transforms of [rows, points, 2], as matmuls and elementwise ops.
struct Transformer {
  Graph& graph;
  DType dtype;
  double sign;  // Of the exponent.

  Value operator()(Value z) const {
    const Dim& length = z.dim(1);
    if (!length.is_constant() || length.value() <= kMaxRadix) return directly(z);
    int64_t radix = kMaxRadix;
    while (length.value() % radix != 0) --radix;
    return radix > 1 ? by_factors(z, radix, length.value() / radix) : by_convolution(z);
  }

  /// The roots of unity. Each angle is folded to within a quarter turn of zero while it is still a
  /// count, so the parts that should be 0 or 1 are exactly that.
  Factor roots(Value steps, const Dim& steps_in_a_turn) const {
    const Value right_angle = dim_value(graph, steps_in_a_turn);  // In quarters of a step.
    const auto cosine = [&](Value quarters) {
      const Value to_half_turn = apply(Fn::mod, quarters, right_angle * 4) - right_angle * 2;
      const Value folded = apply(Fn::abs, to_half_turn) - right_angle;
      const Value share = cast(folded, dtype) / cast(right_angle, dtype);
      return unsqueeze(apply(Fn::sin, share * (std::numbers::pi / 2)), {-1});
    };
    return {cosine(steps * 4), cosine(steps * 4 + right_angle * 3) * sign};
  }

  Value products(const Dim& rows, const Dim& columns) const {
    return unsqueeze(iota(graph, rows), {1}) * iota(graph, columns);
  }

  Value directly(Value z) const {
    const Dim& n = z.dim(1);
    const Factor w = roots(products(n, n), n);
    const Value matrix = concat({w.pairs(), Factor{-w.imaginary, w.real}.pairs()}, 1);
    return reshape(matmul(reshape(z, {z.dim(0), n * 2}), reshape(matrix, {n * 2, n * 2})),
                   z.shape());
  }

  /// Cooley and Tukey's method, which sees each row as a matrix.
  Value by_factors(Value z, int64_t height, int64_t width) const {
    const auto down_columns = [&](Value matrices) {
      const Value columns = move_axis(matrices, 2, 1);
      const Value rows = reshape(columns, {columns.dim(0) * columns.dim(1), columns.dim(2), 2});
      return reshape((*this)(rows), columns.shape());
    };
    const Value half_way = down_columns(reshape(z, {z.dim(0), height, width, 2}));
    const Value twiddled = times(half_way, roots(products(width, height), z.dim(1)));
    return reshape(move_axis(down_columns(twiddled), 2, 1), z.shape());
  }

  /// Bluestein's method: as 2jk = j² + k² - (k - j)², a transform is a convolution with a chirp,
  /// which transforms of any greater length can do.
  Value by_convolution(Value z) const {
    const int64_t n = z.dim(1).value();
    const auto longer = static_cast<int64_t>(std::bit_ceil<uint64_t>(2 * n - 1));
    const auto chirp_at = [&](Value j) { return roots(j * j, 2 * n); };
    const Value places = iota(graph, longer);
    const Value filter =
        chirp_at(minimum(places, dim_value(graph, longer) - places)).conjugate().pairs();
    const Value response = (*this)(unsqueeze(filter, {0})) / static_cast<double>(longer);

    const Factor chirp = chirp_at(iota(graph, n));
    const Value spectrum = (*this)(resized(times(z, chirp), 1, longer));
    const Value filtered = Transformer{graph, dtype, -sign}(times(spectrum, Factor::of(response)));
    return times(narrow(filtered, 1, 0, n), chirp);
  }
};

/// A spectrum whose inverse has the real signal as its real part: each point whose mirror image is
/// left out counts twice.
Value doubled(Value half, const Dim& length) {
  Graph& graph = half.graph();
  const Value twice = unsqueeze(iota(graph, half.dim(1)), {1}) * 2;
  const Value has_image =
      minimum(apply(Fn::mod, twice, dim_value(graph, length)), scalar_like(twice, 1));
  return resized(half * cast(has_image + 1, half.dtype()), 1, length);
}

}  // namespace

Type Fft::infer(const Typing& in) const {
  const std::string problem = text("the length {} is not from 1 to 2^26", length);
  in.require_at_most(1, length, problem);
  in.require_at_most(length, kMaxLength, problem);
  in.require(in[0].rank() == 3, "expected [rows, points, parts]");
  in.require_equal(in[0].shape[1], points_in(), "the points do not fit the length");
  const bool takes_real = kind == Kind::from_real;
  in.require_equal(in[0].shape[2], takes_real ? 1 : 2,
                   takes_real ? "expected real numbers" : "expected complex numbers");
  return {in.float_dtype(), {in[0].shape[0], points_out(), kind == Kind::to_real ? 1 : 2}};
}

Value Fft::decompose(std::span<const Value> in) const {
  Graph& graph = in[0].graph();
  Value z = resized(kind == Kind::to_real ? doubled(in[0], length) : in[0], 2, 2);
  z = Transformer{graph, z.dtype(), is_inverse() ? 1.0 : -1.0}(z);
  z = narrow(narrow(z, 1, 0, points_out()), 2, 0, kind == Kind::to_real ? 1 : 2);
  if (divisor == Divisor::one) return z;
  const Value count = cast(dim_value(graph, length), z.dtype());
  return z / (divisor == Divisor::length ? count : sqrt(count));
}

Value fft(Value x, int64_t axis, const Fft& op) {
  using enum Requirement::Relation;
  check(x.axis(axis) < x.rank() - 1, "axis {} holds the parts of complex numbers", axis);
  x.graph().require({1, at_most, op.length, text("the length {} is not positive", op.length)});
  if (op.kind != Fft::Kind::from_real && x.dim(-1) == 1) x = resized(x, -1, 2);
  x = resized(move_axis(x, axis, -2), -2, op.points_in());
  Shape shape = batch_axes(x.shape());
  const Value y =
      x.graph().add(op, {reshape(x, {element_count(shape), op.points_in(), x.dim(-1)})});
  shape.insert(shape.end(), {y.dim(1), y.dim(2)});
  return move_axis(reshape(y, shape), -2, axis);
}

}  // namespace pippin
