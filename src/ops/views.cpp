#include "ops/views.h"

#include <algorithm>

#include "ir/typing.h"

namespace pippin {
namespace {

using Relation = Requirement::Relation;

void require_sizes(const Typing& in, const Shape& shape) {
  for (const Dim& dim : shape) in.require_at_most(0, dim, "a size is negative");
}

/// A slice's bound, counted from the start and clamped to [low, high].
Dim clamped_bound(const Dim& bound, const Dim& length, const Dim& low, const Dim& high) {
  // Exporters spell "to the end" with a huge number, beyond the size of any axis.
  constexpr int64_t kFar = int64_t{1} << 48;
  if (bound.lower_bound() >= kFar) return high;
  if (bound.upper_bound() <= -kFar) return low;
  if (bound.lower_bound() >= 0) return min(bound, high);
  if (bound.upper_bound() < 0) return max(bound + length, low);
  const Dim is_negative = min(max(-bound, 0), 1);
  return max(min(bound + is_negative * length, high), low);
}

}  // namespace

Type Reshape::infer(const Typing& in) const {
  require_sizes(in, shape);
  const Dim before = element_count(in[0].shape);
  const Dim after = element_count(shape);
  if (before != after) in.require_equal(before, after, text("the elements do not fill {}", shape));
  return {in[0].dtype, shape};
}

std::optional<Layout> Reshape::view(const Layout& from, const Extents& to, const Bindings&) const {
  const auto strides = reshaped_strides(from.shape, from.strides, to);
  if (!strides) return std::nullopt;
  return Layout{to, *strides, from.offset};
}

Type Transpose::infer(const Typing& in) const {
  const Axes axes = all_axes(in[0].rank());
  if (!std::is_permutation(order.begin(), order.end(), axes.begin(), axes.end())) {
    in.require(false, text("[{}] is not an order of the axes", joined(order)));
  }
  return {in[0].dtype, permuted(in[0].shape, order)};
}

Layout Transpose::view(const Layout& from, const Extents& to, const Bindings&) const {
  return {to, permuted(from.strides, order), from.offset};
}

Type Broadcast::infer(const Typing& in) const {
  require_sizes(in, shape);
  in.require_broadcast(in[0].shape, shape);
  return {in[0].dtype, shape};
}

Layout Broadcast::view(const Layout& from, const Extents& to, const Bindings&) const {
  return {to, broadcast_strides(from.shape, from.strides, to), from.offset};
}

Type Slice::infer(const Typing& in) const {
  constexpr std::string_view kOutOfRange = "the slice is out of range";
  in.require_axis(axis);
  in.require(step != 0, "the step is zero");
  in.require_at_most(0, size, "the size is negative");
  // Multiplying by this waives the bounds of an empty slice, whose start may be anywhere.
  const Dim nonempty = min(size, 1);
  const Dim last = start + (size - 1) * step;
  const Dim below = step > 0 ? -start : -last;
  const Dim above = (step > 0 ? last : start) + 1 - in[0].shape[axis];
  for (const Dim& excess : {below, above}) {
    if (!provably_at_most(excess, 0)) in.require_at_most(excess * nonempty, 0, kOutOfRange);
  }
  Type result = in[0];
  result.shape[axis] = size;
  return result;
}

Layout Slice::view(const Layout& from, const Extents& to, const Bindings& bindings) const {
  Layout result{to, from.strides, from.offset};
  if (to[axis] > 0) result.offset += start.evaluate(bindings) * from.strides[axis];
  if (to[axis] > 1) result.strides[axis] *= step;
  return result;
}

Type Windows::infer(const Typing& in) const {
  in.require_axis(axis);
  in.require(size > 0 && step > 0 && dilation > 0, "size, step and dilation must be positive");
  Type result = in[0];
  const Dim extent = Dim(size - 1) * dilation + 1;
  in.require_at_most(extent, result.shape[axis], "the window is larger than the axis");
  result.shape[axis] = floor_div(result.shape[axis] - extent, step) + 1;
  result.shape.emplace_back(size);
  return result;
}

Layout Windows::view(const Layout& from, const Extents& to, const Bindings&) const {
  Layout result{to, from.strides, from.offset};
  result.strides.push_back(size > 1 ? from.strides[axis] * dilation : 0);
  if (to[axis] > 1) result.strides[axis] *= step;
  return result;
}

Value reshape(Value x, Shape shape) {
  const auto open = std::find(shape.begin(), shape.end(), Dim(-1));
  if (open != shape.end()) {
    check(std::count(shape.begin(), shape.end(), Dim(-1)) == 1, "reshape: {} has more than one -1",
          shape);
    *open = 1;
    *open = floor_div(element_count(x.shape()), element_count(shape));
  }
  return shape == x.shape() ? x : x.graph().add(Reshape{std::move(shape)}, {x});
}

Value transpose(Value x, const std::vector<int64_t>& order) {
  Axes axes;
  for (const int64_t axis : order) axes.push_back(x.axis(axis));
  return axes == all_axes(x.rank()) ? x : x.graph().add(Transpose{std::move(axes)}, {x});
}

Value transpose(Value x) {
  Axes order = all_axes(x.rank());
  std::swap(order[x.axis(-2)], order[x.axis(-1)]);
  return x.graph().add(Transpose{std::move(order)}, {x});
}

Value broadcast_to(Value x, const Shape& shape) {
  return shape == x.shape() ? x : x.graph().add(Broadcast{shape}, {x});
}

Value unsqueeze(Value x, const std::vector<int64_t>& axes) {
  const int64_t rank = x.rank() + std::ssize(axes);
  std::vector<bool> is_new(rank);
  for (const int64_t axis : axes) {
    check(axis >= -rank && axis < rank, "axis {} is out of range for rank {}", axis, rank);
    check(!is_new[(axis + rank) % rank], "axis {} is repeated", axis);
    is_new[(axis + rank) % rank] = true;
  }
  Shape shape;
  auto old = x.shape().begin();
  for (const bool inserted : is_new) shape.push_back(inserted ? 1 : *old++);
  return reshape(x, std::move(shape));
}

Value squeeze(Value x, const std::vector<int64_t>& axes) {
  const Axes removed = sorted_axes(x, axes);
  Shape shape = x.shape();
  for (auto axis = removed.rbegin(); axis != removed.rend(); ++axis) {
    x.graph().require({shape[*axis], Relation::equal, 1,
                       text("axis {} of {} cannot be squeezed", *axis, x.shape())});
    shape.erase(shape.begin() + *axis);
  }
  return reshape(x, std::move(shape));
}

Value narrow(Value x, int64_t axis, const Dim& start, const Dim& size) {
  if (start == 0 && size == x.dim(axis)) return x;
  return x.graph().add(Slice{x.axis(axis), start, size, 1}, {x});
}

Value slice(Value x, int64_t axis, const std::optional<Dim>& begin, const std::optional<Dim>& end,
            int64_t step) {
  check(step != 0, "slice: the step is zero");
  constexpr int64_t kLongestStep = int64_t{1} << 48;  // Any longer one also takes one element.
  step = std::clamp(step, -kLongestStep, kLongestStep);
  const Dim& length = x.dim(axis);
  const Dim low = step > 0 ? 0 : -1;
  const Dim high = step > 0 ? length : length - 1;
  const Dim first = begin ? clamped_bound(*begin, length, low, high) : step > 0 ? low : high;
  const Dim stop = end ? clamped_bound(*end, length, low, high) : step > 0 ? high : low;
  const Dim size = ceil_div(max(step > 0 ? stop - first : first - stop, 0), std::abs(step));
  if (step == 1) return narrow(x, axis, first, size);
  return x.graph().add(Slice{x.axis(axis), first, size, step}, {x});
}

std::vector<Value> split(Value x, int64_t axis, const std::vector<Dim>& sizes) {
  Dim total = 0;
  for (const Dim& size : sizes) total = total + size;
  x.graph().require({total, Relation::equal, x.dim(axis),
                     text("the parts {} do not add up to axis {} of {}", sizes, axis, x.shape())});
  std::vector<Value> parts;
  Dim start = 0;
  for (const Dim& size : sizes) {
    parts.push_back(narrow(x, axis, start, size));
    start = start + size;
  }
  return parts;
}

Axes sorted_axes(Value x, const std::vector<int64_t>& axes) {
  Axes sorted;
  for (const int64_t axis : axes) sorted.push_back(x.axis(axis));
  std::sort(sorted.begin(), sorted.end());
  check(std::adjacent_find(sorted.begin(), sorted.end()) == sorted.end(),
        "an axis is repeated in [{}]", joined(axes));
  return sorted;
}

}  // namespace pippin
