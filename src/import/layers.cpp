#include "import/layers.h"

#include "import/activations.h"
#include "import/translation.h"
#include "ops/movement.h"
#include "ops/views.h"

namespace pippin::importer {
namespace {

/// Integers go through f64 for the functions that only floats have.
Value as_real(Value x) { return is_float(x.dtype()) ? x : cast(x, DType::f64); }

/// Every window of `x`, as [batch, channels, windows' axes..., axes within a window...].
Value windows_of(Value x, const Pool& pooling, double fill) {
  const auto& [strides, dilations, before, after] = pooling.sliding;
  for (size_t a = 0; a < strides.size(); ++a) {
    const int axis = static_cast<int>(a) + 2;
    x = pad(x, axis, before[a], after[a] + pooling.overhang_at(a), scalar_like(x, fill));
    x = x.graph().add(Windows{axis, pooling.window[a], strides[a], dilations[a]}, {x});
  }
  return x;
}

}  // namespace

AxisList axes_from(int64_t first, Value x) {
  AxisList axes;
  for (int64_t axis = first; axis < x.rank(); ++axis) axes.push_back(axis);
  return axes;
}

Value fold(Reduction kind, Value x, const AxisList& axes, KeepDims keep) {
  const DType dtype = x.dtype() == DType::boolean ? DType::u8 : x.dtype();
  return cast(reduce(kind, cast(x, dtype), axes, keep), x.dtype());
}

Value sum_of_squares(Value x, const AxisList& axes, KeepDims keep) {
  return reduce(Reduction::sum, x * x, axes, keep);
}

Value l1_norm(Value x, const AxisList& axes, KeepDims keep) {
  return reduce(Reduction::sum, abs(x), axes, keep);
}

Value flat_at_zero(Value x) {
  const Value zero = scalar_like(x, 0);
  return select(apply(Fn::equal, x, zero), zero, x);
}

Value l2_norm(Value x, const AxisList& axes, KeepDims keep) {
  return cast(sqrt(flat_at_zero(sum_of_squares(as_real(x), axes, keep))), x.dtype());
}

Value log_sum(Value x, const AxisList& axes, KeepDims keep) {
  return cast(log(reduce(Reduction::sum, as_real(x), axes, keep)), x.dtype());
}

Value log_sum_exp(Value x, const AxisList& axes, KeepDims keep) {
  // Taking the peak out keeps the powers in range. An infinite one would turn them into NaN.
  const Value real = as_real(x);
  const Value peak = reduce(Reduction::max, real, axes, KeepDims::yes);
  const Value shift = select(is_below(abs(peak), INFINITY), peak, scalar_like(peak, 0));
  const Value y = cast(log_sum(exp(real - shift), axes, KeepDims::yes) + shift, x.dtype());
  return keep == KeepDims::yes ? y : squeeze(y, axes);
}

Value per_channel(Value values, Value x) {
  if (!values) return values;
  Shape shape{x.dim(1)};
  shape.resize(x.rank() - 1, 1);
  return within("expected one value for each channel", [&] { return reshape(values, shape); });
}

Value scale_and_shift(Value x, Value scale, Value bias) {
  if (scale) x = x * cast(scale, x.dtype());
  return bias ? x + cast(bias, x.dtype()) : x;
}

Value batch_norm(Value x, Value mean, Value variance, Value scale, Value bias, double epsilon) {
  const Value factor = scale_and_shift(rsqrt(cast(variance, x.dtype()) + epsilon), scale, {});
  // As a sum, the mean can be a product's bias.
  return scale_and_shift(x + -cast(mean, x.dtype()), factor, bias);
}

Value in_groups(Value x, int64_t groups) {
  check(groups > 0, "expected num_groups to be positive, but found {}", groups);
  const Dim channels = floor_div(x.dim(1), groups);
  x.graph().require({channels * groups, Requirement::Relation::equal, x.dim(1),
                     text("{} groups do not divide the channels", groups)});
  Shape grouped = x.shape();
  grouped[1] = channels;
  grouped.insert(grouped.begin() + 1, groups);
  return reshape(x, grouped);
}

Value local_response_norm(Value x, const LocalResponse& norm) {
  const auto& [size, before, alpha, beta, bias] = norm;
  // The channels are pooled as if they were the one spatial axis.
  const Dim pixels = element_count(spatial_sizes(x));
  const Value squares = transpose(reshape(x * x, {x.dim(0), x.dim(1), pixels}));
  const Sliding sliding{{1}, {1}, {before}, {Dim(size) - 1 - before}};
  const Value means = pool(squares, {Pool::Kind::padded_average, {size}, sliding});
  const Value base = reshape(transpose(means), x.shape()) * alpha + bias;
  return x * apply(Fn::pow, base, scalar_like(x, -beta));
}

Value mask_as_bias(Value mask, DType dtype) {
  if (mask.dtype() != DType::boolean) return cast(mask, dtype);
  return select(mask, scalar(mask.graph(), dtype, 0), scalar(mask.graph(), dtype, -INFINITY));
}

std::pair<Value, double> with_default_scale(Value queries) {
  const Dim& size = queries.dim(-1);
  if (size.is_constant()) return {queries, 1 / std::sqrt(size.value())};
  return {queries * rsqrt(cast(dim_value(queries.graph(), size), queries.dtype())), 1};
}

size_t spatial_rank(Value x) {
  check(x.rank() > 2, "expected a batch, channels and spatial axes, but found {}", x.type());
  return x.rank() - 2;
}

Shape spatial_sizes(Value x) {
  return {x.shape().end() - static_cast<int>(spatial_rank(x)), x.shape().end()};
}

Shape window_of(Value weights, Value x) {
  check(weights.rank() == x.rank(), "the weights {} and the input {} differ in rank",
        weights.type(), x.type());
  return spatial_sizes(weights);
}

Sliding padded(Sliding given, Padding padding, Value x, const Shape& window) {
  return padded(std::move(given), padding, spatial_sizes(x), window);
}

Sliding padded(Sliding given, Padding padding, const Shape& sizes, const Shape& window) {
  const size_t axes = sizes.size();
  check_length("the window", window.size(), axes);
  check_length("strides", given.strides.size(), axes);
  check_length("dilations", given.dilations.size(), axes);
  if (padding == Padding::given) return given;

  given.before = given.after = Shape(axes, 0);
  if (padding == Padding::none) return given;
  for (size_t axis = 0; axis < axes; ++axis) {
    const Dim& size = sizes[axis];
    const int64_t stride = given.strides[axis];
    const Dim last_start = (ceil_div(size, stride) - 1) * stride;
    const Dim total = max(last_start + given.extent(axis, window[axis]) - size, 0);
    given.before[axis] = floor_div(padding == Padding::same_upper ? total : total + 1, 2);
    given.after[axis] = total - given.before[axis];
  }
  return given;
}

Dim ceil_mode_overhang(const Pool& op, Value x, size_t axis, LateWindow late) {
  const int64_t stride = op.sliding.strides[axis];
  const Dim input_end = op.sliding.before[axis] + x.shape()[axis + 2];
  const Dim slack = input_end + op.sliding.after[axis] - op.sliding.extent(axis, op.window[axis]);
  Dim steps = ceil_div(slack, stride);
  if (late == LateWindow::dropped) steps = min(steps, floor_div(input_end - 1, stride));
  return max(steps * stride - slack, 0);
}

Shape transposed_sizes(Value x, const Shape& window, const Sliding& sliding, const Extents& extra) {
  Shape sizes = spatial_sizes(x);
  check_length("output_padding", extra.size(), sizes.size());
  for (size_t a = 0; a < sizes.size(); ++a) {
    check(extra[a] >= 0 && extra[a] < std::max(sliding.strides[a], sliding.dilations[a]),
          "expected output_padding to be from 0 to below the stride or the dilation, but found {}",
          extra);
    check(provably_at_most(0, min(sliding.before[a], sliding.after[a])), "the padding is negative");
    const Dim reach = (sizes[a] - 1) * sliding.strides[a] + sliding.extent(a, window[a]);
    sizes[a] = reach + extra[a] - sliding.before[a] - sliding.after[a];
  }
  return sizes;
}

Value places_of_peaks(Value x, const Pool& op, Value peaks, Value places) {
  const Value elements = windows_of(x, op, 0);
  const AxisList within_window = axes_from(x.rank(), elements);
  const Value is_peak = apply(Fn::logical_or, not_equal(elements, elements),
                              apply(Fn::equal, elements, unsqueeze(peaks, within_window)));
  const Value found =
      select(is_peak, windows_of(places, op, HUGE_VAL), scalar_like(places, HUGE_VAL));
  return reduce(Reduction::min, found, within_window, KeepDims::no);
}

Value power_pool(Value x, const Pool& op, double p) {
  check(p > 0 && std::isfinite(p), "expected the power to be positive and finite, but found {}", p);
  const Value powers = p == 1 ? x : p == 2 ? x * x : apply(Fn::pow, x, scalar_like(x, p));
  const Value means = pool(powers, op);
  const Value sums = means * static_cast<double>(element_count(op.window));
  if (p == 1) return sums;
  const Value radicands = flat_at_zero(sums);
  return p == 2 ? sqrt(radicands) : apply(Fn::pow, radicands, scalar_like(x, 1 / p));
}

}  // namespace pippin::importer
