#include "ops/ordering.h"

#include <algorithm>
#include <numeric>

#include "ir/typing.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/views.h"

namespace pippin {
namespace {

/// Calls `body(from, to)` with each line of `x` along `axis`, and the same line of `y`.
template <class Body>
void for_each_line(const TensorView& x, const TensorView& y, int axis, const Body& body) {
  Extents lines = x.shape;
  lines[axis] = 1;
  for_each_index(lines, [&](const Extents& index) {
    const auto line_of = [&](const TensorView& view) {
      return view_at(view,
                     {{view.shape[axis]}, {view.strides[axis]}, offset_of(index, view.strides)});
    };
    body(line_of(x), line_of(y));
  });
}

Value first_in(Order order, Value x, int64_t axis, KeepDims keep) {
  const Value first = argsort(x, axis, order, 1);
  return keep == KeepDims::yes ? first : squeeze(first, {axis});
}

}  // namespace

Type ArgSort::infer(const Typing& in) const {
  in.require_axis(axis);
  in.require(!is_narrow(in[0].dtype), "expected bools, integers, f32 or f64");
  in.require_at_most(0, count, "a negative number of elements is asked for");
  in.require_at_most(count, in[0].shape[axis], "more elements are asked for than the axis has");
  Type result{DType::i64, in[0].shape};
  result.shape[axis] = count;
  return result;
}

void ArgSort::evaluate(const Evaluation& e) const {
  for_each_line(e.operands[0], e.result, axis, [&](const TensorView& x, const TensorView& y) {
    std::vector<int64_t> positions(x.shape[0]);
    std::iota(positions.begin(), positions.end(), 0);
    visit_exact(x.dtype, [&]<class T>(T) {
      const std::vector<T> values = elements_of<T>(x);
      const auto is_less = [](T a, T b) { return a < b || (a == a && b != b); };
      std::stable_sort(positions.begin(), positions.end(), [&](int64_t i, int64_t j) {
        return order == Order::ascending ? is_less(values[i], values[j])
                                         : is_less(values[j], values[i]);
      });
    });
    copy_elements({positions.data(), DType::i64, y.shape}, y);
  });
}

Type CumSum::infer(const Typing& in) const {
  in.require_axis(axis);
  return {in.arithmetic_dtype(), in[0].shape};
}

void CumSum::evaluate(const Evaluation& e) const {
  for_each_line(e.operands[0], e.result, axis, [&](const TensorView& x, const TensorView& y) {
    visit_exact(x.dtype, [&]<class T>(T) {
      T total = 0;
      for (int64_t i = 0; i < x.shape[0]; ++i) {
        total = compute(Fn::add, total, read_as<T>(x.dtype, x.data, i * x.strides[0]));
        write_as(y.dtype, y.data, i * y.strides[0], total);
      }
    });
  });
}

Value argsort(Value x, int64_t axis, Order order, const Dim& count) {
  return x.graph().add(ArgSort{x.axis(axis), order, count}, {x});
}

Value argmax(Value x, int64_t axis, KeepDims keep) {
  return first_in(Order::descending, x, axis, keep);
}

Value argmin(Value x, int64_t axis, KeepDims keep) {
  return is_float(x.dtype()) ? argmax(-x, axis, keep) : first_in(Order::ascending, x, axis, keep);
}

Value count_true(Value mask) {
  const Value line = reshape(mask, {element_count(mask.shape())});
  return reduce(Reduction::sum, cast(line, DType::i64), {0}, KeepDims::no);
}

Value argwhere(Value mask, const Dim& count) {
  Shape strides(mask.rank(), 1);
  for (int axis = mask.rank() - 1; axis > 0; --axis) {
    strides[axis - 1] = strides[axis] * mask.dim(axis);
  }
  const Value line = reshape(mask, {element_count(mask.shape())});
  const Value flat = unsqueeze(argsort(line, 0, Order::descending, count), {1});
  Graph& graph = mask.graph();
  return apply(Fn::mod, flat / dims_value(graph, strides), dims_value(graph, mask.shape()));
}

Value cumsum(Value x, int64_t axis, Summing how) {
  const auto directed = [&](Value v) { return how.reverse ? slice(v, axis, {}, {}, -1) : v; };
  Value terms = directed(x);
  if (how.exclusive)
    terms = narrow(pad(terms, axis, 1, 0, scalar_like(x, 0)), axis, 0, x.dim(axis));
  return directed(x.graph().add(CumSum{x.axis(axis)}, {terms}));
}

}  // namespace pippin
