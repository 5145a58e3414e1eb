// Making traced arrays, and arranging their elements.

#include <algorithm>
#include <utility>

#include "api/promotion.h"
#include "ops/ops.h"

namespace pippin {
namespace {

/// An op that picks elements of `x`, unchanged.
Array arranged(std::string_view name, const Array& x, const std::function<Value(Value)>& arrange) {
  return record(name, {x}, [&] {
    const DType dtype = promoted({x});
    return exact(arrange(value_as(x, dtype)), dtype);
  });
}

std::optional<Dim> bound_of(const std::optional<Array>& bound) {
  return bound ? std::optional(Trace::current().dim_of(*bound)) : std::nullopt;
}

/// Trimming both ends is stated by its sum, so that x[1:] and x[:-1] provably have one size.
Value sliced(Value x, int64_t axis, const std::optional<Dim>& start, const std::optional<Dim>& stop,
             int64_t step) {
  const Dim front = start.value_or(0);
  const Dim back = stop.value_or(0);
  const auto is_modest = [](const Dim& n) {
    return n.is_constant() && std::in_range<int32_t>(n.value());
  };
  const bool trims = step == 1 && is_modest(front) && is_modest(back) && front.value() >= 0 &&
                     (!stop || back.value() < 0);
  return trims ? narrow(x, axis, front, max(x.dim(axis) - front + back, 0))
               : slice(x, axis, start, stop, step);
}

/// An index that depends only on sizes picks a view.
Value take_one(Value x, const Array& index, int64_t axis) {
  Trace& trace = Trace::current();
  const Dim given = trace.dim_of(index);
  const Dim position = index < 0 ? given + x.dim(axis) : given;
  const std::string problem =
      text("the index {} is out of range for an axis of size {}", given, x.dim(axis));
  x.graph().require({0, Requirement::Relation::at_most, position, problem});
  x.graph().require({position + 1, Requirement::Relation::at_most, x.dim(axis), problem});
  return squeeze(narrow(x, axis, position, 1), {axis});
}

Dim range_length(const Array& start, const Array& stop, const Array& step) {
  Trace& trace = Trace::current();
  check(static_cast<bool>(step), "the step is zero");
  if (is_float(promoted({start, stop, step}))) {
    return trace.read<int64_t>(maximum(ceil((stop - start) / step), 0));
  }
  const Array span = step > 0 ? stop - start : start - stop;
  return max(ceil_div(trace.dim_of(span), trace.dim_of(step > 0 ? step : -step)), 0);
}

}  // namespace

Array full(const std::vector<Array>& shape, const Array& fill, std::optional<DType> dtype) {
  return record("full", {fill}, [&] {
    return broadcast_to(astype(fill, dtype.value_or(promoted({fill}))), shape);
  });
}

Array arange(const Array& start, const Array& stop, const Array& step, std::optional<DType> dtype) {
  return record("arange", {}, [&] {
    const DType given = promoted({start, stop, step});
    Array range =
        exact(iota(Trace::current().graph(), range_length(start, stop, step)), DType::i64);
    if (is_float(given)) range = astype(range, DType::f64);
    return astype(range * step + start, dtype.value_or(given));
  });
}

Array reshape(const Array& x, const std::vector<Array>& shape) {
  return arranged("reshape", x,
                  [&](Value v) { return reshape(v, Trace::current().shape_of(shape)); });
}

Array broadcast_to(const Array& x, const std::vector<Array>& shape) {
  return arranged("broadcast_to", x,
                  [&](Value v) { return broadcast_to(v, Trace::current().shape_of(shape)); });
}

Array permute_dims(const Array& x, const std::vector<int64_t>& order) {
  return arranged("permute_dims", x, [&](Value v) { return transpose(v, order); });
}

Array moveaxis(const Array& x, const std::vector<int64_t>& from, const std::vector<int64_t>& to) {
  return arranged("moveaxis", x, [&](Value v) {
    const Axes moved = sorted_axes(v, from);
    check(moved.size() == sorted_axes(v, to).size(), "there are {} sources but {} destinations",
          from.size(), to.size());
    std::vector<int64_t> order(v.rank(), -1);
    for (size_t i = 0; i < from.size(); ++i) order[v.axis(to[i])] = v.axis(from[i]);
    for (const int axis : all_axes(v.rank())) {
      if (!std::ranges::binary_search(moved, axis)) *std::ranges::find(order, -1) = axis;
    }
    return transpose(v, order);
  });
}

Array expand_dims(const Array& x, const std::vector<int64_t>& axes) {
  return arranged("expand_dims", x, [&](Value v) { return unsqueeze(v, axes); });
}

Array squeeze(const Array& x, const std::vector<int64_t>& axes) {
  return arranged("squeeze", x, [&](Value v) { return squeeze(v, axes); });
}

Array flip(const Array& x, const AxisSet& axes) {
  return arranged("flip", x, [&](Value v) {
    for (const int axis : sorted_axes(v, listed(axes, x))) {
      v = v.graph().add(Slice{axis, v.dim(axis) - 1, v.dim(axis), -1}, {v});
    }
    return v;
  });
}

Array slice(const Array& x, int64_t axis, const std::optional<Array>& start,
            const std::optional<Array>& stop, int64_t step) {
  return arranged("slice", x,
                  [&](Value v) { return sliced(v, axis, bound_of(start), bound_of(stop), step); });
}

Array take(const Array& x, const Array& indices, int64_t axis) {
  return arranged("take", x, [&](Value v) {
    Trace& trace = Trace::current();
    return trace.formula_of(indices) ? take_one(v, indices, axis)
                                     : gather(v, trace.value_of(indices), axis);
  });
}

Array concat(const std::vector<Array>& parts, int64_t axis) {
  return record("concat", parts, [&] {
    const DType dtype = promoted(parts);
    std::vector<Value> values;
    for (const Array& part : parts) values.push_back(value_as(part, dtype));
    return exact(concat(values, axis), dtype);
  });
}

Array stack(const std::vector<Array>& parts, int64_t axis) {
  return record("stack", parts, [&] {
    const DType dtype = promoted(parts);
    std::vector<Value> values;
    for (const Array& part : parts) values.push_back(unsqueeze(value_as(part, dtype), {axis}));
    return exact(concat(values, axis), dtype);
  });
}

std::vector<Array> unstack(const Array& x, int64_t axis) {
  const auto count = static_cast<int64_t>(within("unstack", [&] { return x.size(axis); }));
  std::vector<Array> parts;
  for (int64_t i = 0; i < count; ++i) parts.push_back(take(x, i, axis));
  return parts;
}

}  // namespace pippin
