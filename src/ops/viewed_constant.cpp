#include "ops/viewed_constant.h"

#include "ops/ops.h"

namespace pippin {

FixedView fixed_view_of(Value value) {
  const auto shape = static_extents(value.shape());
  if (!shape) return {value, {}};
  if (value->op.is_view() && value->op.is_fixed() && static_extents(value.operand(0).shape())) {
    const auto [source, before] = fixed_view_of(value.operand(0));
    if (const auto layout = value->op.view(before, *shape, {})) return {source, *layout};
  }
  return {value, Layout::dense(*shape)};
}

std::optional<Literal> viewed_constant(Value value) {
  std::vector<Value> views;
  Value source = value;
  for (; source->op.is_view() || is_widening(source); source = source.operand(0)) {
    if (source->op.is_view()) views.push_back(source);
  }
  const auto* constant = source.as<Constant>();
  if (!constant) return std::nullopt;

  Literal literal = constant->value;
  for (auto view = views.rbegin(); view != views.rend(); ++view) {
    const auto shape = static_extents(view->shape());
    if (!shape || !(*view)->op.is_fixed() || view->as<Broadcast>()) return std::nullopt;
    const auto layout = (*view)->op.view({literal.view.shape, literal.view.strides}, *shape, {});
    if (!layout) return std::nullopt;
    literal.view = view_at(literal.view, *layout);
  }
  return literal;
}

}  // namespace pippin
