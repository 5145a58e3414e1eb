#include "ops/overwrite.h"

#include "ir/typing.h"
#include "ops/views.h"

namespace pippin {
namespace {

Slice along(const Overwrite& op, int axis, const Dim& size) {
  return {axis, op.starts[axis], size, op.steps[axis]};
}

}  // namespace

Type Overwrite::infer(const Typing& in) const {
  const size_t rank = in[0].shape.size();
  in.require(in[1].shape.size() == rank && starts.size() == rank && steps.size() == rank,
             "the ranks differ");
  for (int axis = 0; axis < in[0].rank(); ++axis) along(*this, axis, in[1].shape[axis]).infer(in);
  return {in.common_dtype(), in[0].shape};
}

void Overwrite::evaluate(const Evaluation& e) const {
  const TensorView& part = e.operands[1];
  copy_elements(e.operands[0], e.result);
  copy_elements(part,
                view_at(e.result, box({e.result.shape, e.result.strides}, part.shape, e.bindings)));
}

Layout Overwrite::box(const Layout& whole, const Extents& part, const Bindings& bindings) const {
  Layout layout = whole;
  for (int axis = 0; axis < std::ssize(part); ++axis) {
    Extents shape = layout.shape;
    shape[axis] = part[axis];
    layout = along(*this, axis, part[axis]).view(layout, shape, bindings);
  }
  return layout;
}

Value overwrite(Value x, Value view, Value part) {
  check(part.rank() == view.rank(), "cannot put {} in place of {}", part.type(), view.type());
  for (int axis = 0; axis < part.rank(); ++axis) {
    x.graph().require({part.dim(axis), Requirement::Relation::equal, view.dim(axis),
                       text("cannot put {} in place of {}", part.type(), view.type())});
  }
  Overwrite op{std::vector<Dim>(x.rank()), Extents::filled(x.rank(), 1)};
  for (; view != x; view = view.operand(0)) {
    const Slice& outer = *view.as<Slice>();
    op.starts[outer.axis] = outer.start + op.starts[outer.axis] * outer.step;
    op.steps[outer.axis] = checked_mul(op.steps[outer.axis], outer.step);
  }
  return x.graph().add(op, {x, part});
}

}  // namespace pippin
