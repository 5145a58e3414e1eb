#include "ir/typing.h"

#include <algorithm>

namespace pippin {

using Relation = Requirement::Relation;

std::string Typing::explain(std::string_view problem) const {
  std::vector<Type> types;
  for (const Value operand : operands_) types.push_back(operand.type());
  return types.empty() ? std::string(problem)
                       : text("{}, given {}", problem, joined(types, " and "));
}

void Typing::require(bool holds, std::string_view problem) const {
  if (!holds) throw Error(explain(problem));
}

void Typing::require_equal(const Dim& a, const Dim& b, std::string_view problem) const {
  if (a != b) graph_.require({a, Relation::equal, b, explain(problem)});
}

void Typing::require_at_most(const Dim& a, const Dim& b, std::string_view problem) const {
  if (!provably_at_most(a, b)) graph_.require({a, Relation::at_most, b, explain(problem)});
}

void Typing::require_broadcast(const Shape& from, const Shape& to) const {
  constexpr std::string_view kProblem = "the shapes do not broadcast";
  require(from.size() <= to.size(), kProblem);
  for (size_t axis = 0; axis < from.size(); ++axis) {
    const Dim& target = to[to.size() - from.size() + axis];
    if (from[axis] == 1 || from[axis] == target) continue;
    graph_.require({from[axis], Relation::broadcasts_to, target, explain(kProblem)});
  }
}

void Typing::require_axis(int axis) const {
  if (axis < 0 || axis >= (*this)[0].rank()) require(false, text("there is no axis {}", axis));
}

void Typing::require_axes(const Axes& axes) const {
  for (const int axis : axes) require_axis(axis);
  require(std::is_sorted(axes.begin(), axes.end(), std::less_equal{}), "an axis is repeated");
}

DType Typing::common_dtype(size_t first) const {
  for (size_t i = first + 1; i < size(); ++i) {
    require((*this)[i].dtype == (*this)[first].dtype, "the element types differ");
  }
  return (*this)[first].dtype;
}

DType Typing::arithmetic_dtype() const {
  const DType dtype = common_dtype();
  require(dtype != DType::boolean && !is_narrow(dtype), "expected integers, f32 or f64");
  return dtype;
}

DType Typing::float_dtype() const {
  const DType dtype = common_dtype();
  require(dtype == DType::f32 || dtype == DType::f64, "expected f32 or f64");
  return dtype;
}

Shape Typing::broadcast(const Shape& a, const Shape& b) const {
  Shape result = a.size() >= b.size() ? a : b;
  for (size_t back = 1; back <= std::min(a.size(), b.size()); ++back) {
    result[result.size() - back] = pippin::broadcast(a[a.size() - back], b[b.size() - back]);
  }
  require_broadcast(a, result);
  require_broadcast(b, result);
  return result;
}

}  // namespace pippin
