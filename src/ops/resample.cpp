#include "ops/resample.h"

#include "ir/typing.h"
#include "ops/ops.h"

namespace pippin {
namespace {

Value one_minus(Value x) { return scalar_like(x, 1) - x; }

/// Makes each sample from its two neighbours.
Value blend(const Resample& op, Value x) {
  const auto number = [&](const Dim& dim) { return dim_value(x.graph(), dim); };
  const Value divisor = number(op.divisor);
  const Value last = number(x.dim(op.axis) - 1);
  const Value unclamped = iota(x.graph(), op.count) * number(op.step) + number(op.start);
  const Value scaled = minimum(relu(unclamped), last * divisor);
  const Value below = scaled / divisor;

  Shape along(x.rank() - op.axis, 1);
  along[0] = op.count;
  const Value fraction =
      reshape(cast(scaled - below * divisor, x.dtype()) / cast(divisor, x.dtype()), along);
  const Value low = gather(x, below, op.axis) * one_minus(fraction);
  return low + gather(x, minimum(below + 1, last), op.axis) * fraction;
}

/// Makes each sample from any number of pixels, which lie along an axis of their own meanwhile.
Value filter(const Resample& op, Value x) {
  Graph& graph = x.graph();
  const auto number = [&](const Dim& dim) { return dim_value(graph, dim); };
  const Value divisor = number(op.divisor);
  const Value scaled = unsqueeze(iota(graph, op.count), {1}) * number(op.step) + number(op.start);
  const Value pixels =
      apply(Fn::floor_div, scaled, divisor) + iota(graph, op.reach() * 2) - number(op.reach() - 1);
  const Value inside = minimum(relu(pixels), number(x.dim(op.axis) - 1));
  const Value distance = cast(apply(Fn::abs, pixels * divisor - scaled), x.dtype()) /
                         cast(number(op.unit()), x.dtype());
  Value weights = op.is_cubic ? cubic_weight(distance, op.cubic_slope) : relu(one_minus(distance));
  if (op.stays_inside) weights = weights * cast(apply(Fn::equal, pixels, inside), x.dtype());
  weights = weights / reduce(Reduction::sum, weights, {1}, KeepDims::yes);

  Shape along = weights.shape();
  along.resize(x.rank() - op.axis + 1, 1);
  return reduce(Reduction::sum, gather(x, inside, op.axis) * reshape(weights, along), {op.axis + 1},
                KeepDims::no);
}

}  // namespace

Dim Resample::reach() const {
  const int64_t radius = is_cubic ? 2 : 1;
  return antialias ? max(ceil_div(unit() * radius, divisor), 1) : radius;
}

Attributes Resample::attributes() {
  return {{"axis", &axis},
          {"count", &count},
          {"start", &start},
          {"step", &step},
          {"divisor", &divisor},
          {"is_cubic", &is_cubic},
          {"cubic_slope", &cubic_slope},
          {"antialias", &antialias},
          {"stays_inside", &stays_inside}};
}

Type Resample::infer(const Typing& in) const {
  in.require_axis(axis);
  in.require_at_most(0, count, "a size is negative");
  in.require_at_most(min(count, 1), in[0].shape[axis], "there are no pixels to sample");
  in.require_at_most(min(count, 1), divisor, "the samples' divisor is not positive");
  Type result{in.float_dtype(), in[0].shape};
  result.shape[axis] = count;
  return result;
}

Value Resample::decompose(std::span<const Value> in) const {
  return is_cubic || antialias || stays_inside ? filter(*this, in[0]) : blend(*this, in[0]);
}

Value cubic_weight(Value distance, double slope) {
  const auto is_below = [&](double bound) {
    return apply(Fn::less, distance, scalar_like(distance, bound));
  };
  const Value near = (distance * (slope + 2) - (slope + 3)) * distance * distance + 1;
  const Value far = (((distance - 5) * distance + 8) * distance - 4) * slope;
  return select(is_below(1), near, select(is_below(2), far, scalar_like(distance, 0)));
}

}  // namespace pippin
