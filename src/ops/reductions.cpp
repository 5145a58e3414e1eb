#include "ops/reductions.h"

#include "ir/typing.h"
#include "ops/elementwise.h"
#include "ops/views.h"

namespace pippin {

Type Reduce::infer(const Typing& in) const {
  in.require_axes(axes);
  Type result{in.arithmetic_dtype(), in[0].shape};
  for (const int axis : axes) result.shape[axis] = 1;
  return result;
}

void Reduce::evaluate(const Evaluation& e) const {
  const TensorView& x = e.operands[0];
  const Extents to = broadcast_strides(e.result.shape, e.result.strides, x.shape);
  const Tensor start = tensor_of<double>(x.dtype, {}, {identity(kind)});
  visit_exact(x.dtype, [&]<class T>(T) {
    std::vector<T> totals(e.result.element_count(), read_as<T>(x.dtype, start.data()));
    for_each_index(x.shape, [&](const Extents& index) {
      T& total = totals[offset_of(index, to)];
      total =
          compute(combiner(kind), total, read_as<T>(x.dtype, x.data, offset_of(index, x.strides)));
    });
    copy_elements(tensor_of(x.dtype, e.result.shape, totals), e.result);
  });
}

Value reduce(Reduction kind, Value x, const std::vector<int64_t>& axes, KeepDims keep) {
  if (axes.empty()) return x;
  const Value reduced = x.graph().add(Reduce{kind, sorted_axes(x, axes)}, {x});
  return keep == KeepDims::yes ? reduced : squeeze(reduced, axes);
}

Value mean(Value x, const std::vector<int64_t>& axes, KeepDims keep) {
  if (axes.empty()) return x;
  Dim count = 1;
  for (const int axis : sorted_axes(x, axes)) count = count * x.dim(axis);
  const Value total = reduce(Reduction::sum, x, axes, KeepDims::yes);
  const Value result = total / cast(dim_value(x.graph(), count), x.dtype());
  return keep == KeepDims::yes ? result : squeeze(result, axes);
}

}  // namespace pippin
