// The gradients of views, and of the ops that copy elements to new places.

#include "ops/axes.h"
#include "ops/gradient.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/overwrite.h"

namespace pippin {
namespace {

void backward(const Reshape&, const Backward& step) {
  step.add(0, reshape(step.dy, step.x().shape()));
}

void backward(const Transpose& op, const Backward& step) {
  step.add(0, step.y.graph().add(Transpose{inverse(op.order)}, {step.dy}));
}

void backward(const Broadcast&, const Backward& step) { step.add(0, step.dy); }

/// It adds to a part of the total in place, so that many slices of one value cost no more than it.
void backward(const Slice& op, const Backward& step) {
  Graph& graph = step.y.graph();
  const bool only_reverses = op.step == -1 && op.size == step.x().dim(op.axis);
  if (only_reverses) return step.add(0, graph.add(op, {step.dy}));
  Value& total = step.total(0);
  const Value whole = total ? total : step.zeros(step.x().shape());
  const Value part = graph.add(op, {whole});
  total = overwrite(whole, part, total ? part + step.dy : step.dy);
}

void backward(const Windows& op, const Backward& step) {
  step.add(0, overlap_add(step.dy, op, step.x().dim(op.axis)));
}

void backward(const Concat& op, const Backward& step) {
  Dim start = 0;
  for (size_t i = 0; i < step.y->operands.size(); ++i) {
    const Dim& size = step.x(i).dim(op.axis);
    if (step.wants(i)) step.add(i, narrow(step.dy, op.axis, start, size));
    start = start + size;
  }
}

void backward(const Overwrite& op, const Backward& step) {
  Graph& graph = step.y.graph();
  const Shape& box = step.x(1).shape();
  step.add(0, graph.add(op, {step.dy, step.zeros(box)}));
  Value part = step.dy;
  for (int axis = 0; axis < part.rank(); ++axis) {
    part = graph.add(Slice{axis, op.starts[axis], box[axis], op.steps[axis]}, {part});
  }
  step.add(1, part);
}

void backward(const Gather& op, const Backward& step) {
  Value& total = step.total(0);
  total = scatter(total ? total : step.zeros(step.x().shape()), step.x(1), step.dy, op.axis,
                  Update::add);
}

/// Whether each update is the last at its index, shaped to broadcast to the updates.
Value is_last_update(const Scatter& op, Value x, Value indices) {
  const Value turns = reshape(iota(x.graph(), element_count(indices.shape())), indices.shape());
  const Value none = broadcast_to(scalar_like(turns, 0), {x.dim(op.axis)});
  Shape shape = indices.shape();
  shape.resize(indices.rank() + x.rank() - op.axis - 1, 1);
  return reshape(is_equal(gather(scatter(none, indices, turns, 0), indices, 0), turns), shape);
}

void backward(const Scatter& op, const Backward& step) {
  const Value x = step.x(0);
  const Value indices = step.x(1);
  const Value updates = step.x(2);
  const Value dy = step.dy;
  const auto picked = [&](Value from) { return gather(from, indices, op.axis); };
  const auto put = [&](Value into, Value what, Update mode) {
    return scatter(into, indices, what, op.axis, mode);
  };
  switch (op.mode) {
    case Update::replace:
      step.add(0, put(dy, step.zeros(updates.shape()), Update::replace));
      return step.add(2, only_where(is_last_update(op, x, indices), picked(dy)));
    case Update::add:
    case Update::sub:
      step.add(0, dy);
      return step.add(2, op.mode == Update::add ? picked(dy) : -picked(dy));
    case Update::div:
      step.add(0, put(dy, updates, Update::div));
      return step.add(2, -picked(dy * step.y) / updates);
    case Update::mul: {  // A factor counts only if no other is zero.
      const Value vanishes = cast(is_zero(updates), dy.dtype());
      const Value factors = updates + vanishes;
      const Value zero_count = put(step.zeros(x.shape()), vanishes, Update::add);
      step.add(0, put(dy, updates, Update::mul));
      return step.add(2, only_where(is_equal(picked(zero_count), vanishes),
                                    picked(dy * put(x, factors, Update::mul)) / factors));
    }
    case Update::min:
    case Update::max: {  // Ties are shared evenly.
      const Value stays = cast(is_equal(x, step.y), dy.dtype());
      const Value wins = cast(is_equal(updates, picked(step.y)), dy.dtype());
      const Value share = dy / put(stays, wins, Update::add);
      step.add(0, share * stays);
      return step.add(2, picked(share) * wins);
    }
  }
}

constexpr GradientRule kMovementGradients[] = {
    rule_for<Reshape, backward>,   rule_for<Transpose, backward>, rule_for<Broadcast, backward>,
    rule_for<Slice, backward>,     rule_for<Windows, backward>,   rule_for<Concat, backward>,
    rule_for<Overwrite, backward>, rule_for<Gather, backward>,    rule_for<Scatter, backward>};

}  // namespace

std::span<const GradientRule> movement_gradients() { return kMovementGradients; }

Value overlap_add(Value windows, const Windows& op, const Dim& length) {
  Graph& graph = windows.graph();
  const Dim& count = windows.dim(op.axis);
  const Value zero = scalar_like(windows, 0);
  const Value in_place = move_axis(windows, -1, op.axis + 1);
  Shape shape(windows.shape().begin(), windows.shape().end() - 1);
  if (op.size == op.step && op.dilation == 1) {
    shape[op.axis] = count * op.size;
    return pad(reshape(in_place, shape), op.axis, 0, length - shape[op.axis], zero);
  }
  shape[op.axis] = length;
  const Value starts = unsqueeze(iota(graph, count), {1}) * dim_value(graph, op.step);
  const Value places = starts + iota(graph, op.size) * dim_value(graph, op.dilation);
  return scatter(broadcast_to(zero, shape), places, in_place, op.axis, Update::add);
}

}  // namespace pippin
