#include "import/arranging.h"

#include <cmath>

#include "import/activations.h"
#include "ops/axes.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/reductions.h"
#include "ops/views.h"

namespace pippin::importer {
namespace {

/// For each position, which may lie outside [0, size), the element that `border` puts there.
Value source_positions(Value at, const Dim& size, Border border) {
  const auto number = [&](const Dim& dim) { return dim_value(at.graph(), dim); };
  const auto remainder = [](Value a, Value b) { return a - a / b * b; };
  if (border == Border::edge) return minimum(relu(at), number(size - 1));
  // A negative remainder counts from the end, as a negative index does.
  if (border == Border::wrap) return remainder(at, number(size));
  const Value period = number(max(size * 2 - 2, 1));
  const Value phase = remainder(abs(at), period);
  return minimum(phase, period - phase);
}

void check_blocks(Value x, int64_t block) {
  check(x.rank() == 4, "expected [batch, channels, height, width], but found {}", x.type());
  check(block > 0, "expected a positive block size, but found {}", block);
}

Dim range_length(Translation& translation, Value start, Value stop, Value step) {
  const auto first = translation.whole_number(start);
  const auto last = translation.whole_number(stop);
  const auto stride = translation.whole_number(step);
  if (first && last && stride && stride->is_constant()) {
    check(*stride != 0, "the step is zero");
    const int64_t direction = stride->value() > 0 ? 1 : -1;
    return max(ceil_div((*last - *first) * direction, *stride * direction), 0);
  }
  // The quotient is rounded as the elements' own type would round it.
  const DType real = start.dtype() == DType::f32 ? DType::f32 : DType::f64;
  const auto as_real = [&](Value number) { return cast(reshape(number, {}), real); };
  const Value count = apply(Fn::ceil, (as_real(stop) - as_real(start)) / as_real(step));
  const Value is_finite = is_below(abs(count), HUGE_VAL);
  const Value length = cast(select(is_finite, relu(count), scalar_like(count, -1)), DType::i64);
  Dim size = translation.sizes(length)[0];
  check(size != -1, "the range has no end");
  return size;
}

}  // namespace

Value flatten(Value x, int64_t axis) {
  const Shape& shape = x.shape();
  const auto cut = axis == x.rank() ? shape.end() : shape.begin() + x.axis(axis);
  return reshape(
      x, {element_count(Shape(shape.begin(), cut)), element_count(Shape(cut, shape.end()))});
}

std::vector<int64_t> unit_axes(Value x) {
  std::vector<int64_t> axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.dim(axis) == 1) axes.push_back(axis);
  }
  return axes;
}

Value tile(Value x, const std::vector<Dim>& repeats) {
  check_length("the repeats", repeats.size(), x.rank());
  for (int axis = 0; axis < std::ssize(repeats); ++axis) {
    if (repeats[axis] == 1) continue;
    Shape copies = x.shape();
    copies.insert(copies.begin() + axis, repeats[axis]);
    Shape merged = x.shape();
    merged[axis] = merged[axis] * repeats[axis];
    x = reshape(broadcast_to(unsqueeze(x, {axis}), copies), merged);
  }
  return x;
}

Value extend(Value x, int64_t axis, const Dim& before, const Dim& after, Border border,
             Value fill) {
  const Dim lead = max(before, 0);
  const Dim trail = max(after, 0);
  // With pads whose signs are unknown, no other formula for it is nearly as short.
  const Dim extended = before + x.dim(axis) + after;
  // Cropping last lets it reach into the padding at the other end.
  if (border == Border::constant)
    return narrow(pad(x, axis, lead, trail, reshape(fill, {})), axis, lead - before, extended);
  x = narrow(x, axis, lead - before, x.dim(axis) + min(before, 0) + min(after, 0));
  if (lead == 0 && trail == 0) return x;
  const Value at = iota(x.graph(), extended) - dim_value(x.graph(), lead);
  return gather(x, source_positions(at, x.dim(axis), border), axis);
}

Value depth_to_space(Value x, int64_t block, BlockOrder order) {
  check_blocks(x, block);
  const Dim& n = x.dim(0);
  const Dim c = floor_div(x.dim(1), Dim(block) * block);
  const Dim& h = x.dim(2);
  const Dim& w = x.dim(3);
  const Value blocks = order == BlockOrder::depth_last
                           ? transpose(reshape(x, {n, block, block, c, h, w}), {0, 3, 4, 1, 5, 2})
                           : transpose(reshape(x, {n, c, block, block, h, w}), {0, 1, 4, 2, 5, 3});
  return reshape(blocks, {n, c, h * block, w * block});
}

Value space_to_depth(Value x, int64_t block, BlockOrder order) {
  check_blocks(x, block);
  const Dim& n = x.dim(0);
  const Dim& c = x.dim(1);
  const Dim h = floor_div(x.dim(2), block);
  const Dim w = floor_div(x.dim(3), block);
  const Value blocks = reshape(x, {n, c, h, block, w, block});
  return reshape(order == BlockOrder::depth_last ? transpose(blocks, {0, 3, 5, 1, 2, 4})
                                                 : transpose(blocks, {0, 1, 3, 5, 2, 4}),
                 {n, c * block * block, h, w});
}

Value reverse_sequences(Value x, Value lengths, int64_t batch_axis, int64_t time_axis) {
  const int batch = x.axis(batch_axis);
  const int time = x.axis(time_axis);
  check(batch != time, "axis {} cannot be both the batch and the sequence", batch);
  const Shape one_each{x.dim(batch), 1};
  lengths = within("expected one length for each sequence", [&] {
    // As an index, a length is checked in each run.
    return flat_index({reshape(lengths, one_each)}, {x.dim(time) + 1}, Negative::refused);
  });
  const Value steps = iota(x.graph(), x.dim(time));
  const Value sources = select(apply(Fn::less, steps, lengths), lengths - 1 - steps, steps);
  const Value sequences = reshape(iota(x.graph(), x.dim(batch)), one_each);

  const int place = time < batch ? time + 1 : time;  // Once the batch has moved to the front.
  const Value y = gather_at(move_axis(move_axis(x, batch, 0), place, 1), {sequences, sources});
  return move_axis(move_axis(y, 1, place), 0, batch);
}

Value reshape_by(Translation& translation, Value x, Value sizes,
                 const std::function<Dim(int64_t, int64_t)>& zero) {
  Shape shape = translation.dims(sizes);
  const int64_t rank = std::ssize(shape);
  const bool is_known = translation.is_known(sizes);
  Shape zeros;
  for (int64_t axis = 0; axis < rank; ++axis) {
    zeros.push_back(
        shape[axis].lower_bound() <= 0 && (!is_known || shape[axis] == 0) ? zero(axis, rank) : 1);
    if (shape[axis] == 0) shape[axis] = zeros.back();
  }
  if (is_known) return reshape(x, shape);

  // As formulas, the two special values would multiply out to a great many terms.
  Graph& graph = x.graph();
  Value list = cast(reshape(sizes, {rank}), DType::i64);
  const auto replace = [&](double special, Value with) {
    list = select(apply(Fn::equal, list, scalar_like(list, special)), with, list);
  };
  replace(0, dims_value(graph, zeros));
  replace(-1, dim_value(graph, element_count(x.shape())) /
                  reduce(Reduction::product, abs(list), {0}, KeepDims::no));
  const Shape measured = translation.sizes(list);
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (shape[axis].lower_bound() < 0) shape[axis] = measured[axis];
  }
  return reshape(x, shape);
}

Value arange(Translation& translation, Value start, Value stop, Value step) {
  const Value steps = iota(start.graph(), range_length(translation, start, stop, step));
  return cast(steps, start.dtype()) * reshape(step, {}) + reshape(start, {});
}

}  // namespace pippin::importer
