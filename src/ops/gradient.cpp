#include "ops/gradient.h"

#include <algorithm>

#include "base/fork.h"
#include "ir/typing.h"
#include "ops/reductions.h"

namespace pippin {
namespace {

void assume_equal(Graph& graph, const Dim& a, const Dim& b) {
  graph.require({a, Requirement::Relation::equal, b, "the gradient was built for other sizes"});
}

}  // namespace

Type StopGradient::infer(const Typing& in) const { return in[0]; }

void Backward::add(size_t operand, Value gradient) const {
  if (!wants(operand)) return;
  const Shape& shape = x(operand).shape();
  const int64_t added = gradient.rank() - std::ssize(shape);
  std::vector<int64_t> axes;
  for (int64_t axis = 0; axis < gradient.rank(); ++axis) {
    const Dim own = axis < added ? 1 : shape[axis - added];
    const Dim& spread = gradient.dim(axis);
    if (own == spread) continue;
    const bool is_summed = own == 1 || own.evaluate(sizes_) != spread.evaluate(sizes_);
    assume_equal(y.graph(), own, is_summed ? 1 : spread);
    if (is_summed) axes.push_back(axis);
  }
  gradient = reshape(reduce(Reduction::sum, gradient, axes, KeepDims::yes), shape);
  total(operand) = total(operand) ? total(operand) + gradient : gradient;
}

int64_t Backward::fixed(const Dim& size) const {
  const int64_t value = size.evaluate(sizes_);
  assume_equal(y.graph(), size, value);
  return value;
}

Value Backward::zeros(const Shape& shape) const { return broadcast_to(scalar_like(dy, 0), shape); }

bool apply_gradient_rule(const Backward& step) {
  const auto& families = once([] {
    return std::array{elementwise_gradients(), movement_gradients(), reduction_gradients(),
                      norm_gradients(),        product_gradients(),  sliding_gradients(),
                      recurrent_gradients()};
  });
  return std::ranges::any_of(families, [&](std::span<const GradientRule> rules) {
    return std::ranges::any_of(rules, [&](GradientRule rule) { return rule(step); });
  });
}

}  // namespace pippin
