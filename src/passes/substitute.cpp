#include "passes/substitute.h"

namespace pippin {

Op substituted(const Op& op, const Substitution& substitution) {
  const Op copy = op.clone();
  for (const Attribute& attribute : copy.attributes()) {
    std::span<Dim> dims;
    if (const auto* dim = std::get_if<Dim*>(&attribute.field)) dims = {*dim, 1};
    if (const auto* shape = std::get_if<Shape*>(&attribute.field)) dims = **shape;
    if (const auto* type = std::get_if<Type*>(&attribute.field)) dims = (*type)->shape;
    for (Dim& dim : dims) dim = dim.substituted(substitution);
  }
  return copy;
}

Graph substituted(const Graph& graph, const Substitution& substitution) {
  Graph result;
  for (Requirement fact : graph.requirements()) {
    fact.left = fact.left.substituted(substitution);
    fact.right = fact.right.substituted(substitution);
    result.require(std::move(fact));
  }
  const auto copy_of = [&](Value value) { return result.nodes()[value->id]; };
  for (const Value node : graph.nodes()) {
    std::vector<Value> operands;
    for (const Value operand : node->operands) operands.push_back(copy_of(operand));
    result.set_origins(node->origins);
    result.add(substituted(node->op, substitution), std::move(operands));
  }
  for (const Output& output : graph.outputs()) result.output(output.name, copy_of(output.value));
  return result;
}

}  // namespace pippin
