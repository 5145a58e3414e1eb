#include "ir/verifier.h"

#include "ir/typing.h"

namespace pippin {
namespace {

/// Evaluating is the way to find an unknown symbol, so each known one gets a harmless value.
Bindings input_symbols(const Graph& graph) {
  Bindings symbols;
  for (const Value input : graph.inputs()) {
    for (const Dim& dim : input.shape()) {
      if (const auto name = dim.as_symbol()) symbols[*name] = 1;
    }
  }
  return symbols;
}

void verify_literal(const Literal& literal) {
  const auto& [storage, view] = literal;
  const Range elements = reach(view.shape, view.strides);
  if (elements.size() == 0) return;
  const int64_t start = static_cast<const std::byte*>(view.data) - storage->bytes().data();
  check(start + elements.begin * size_of(view.dtype) >= 0 &&
            start + elements.end * size_of(view.dtype) <= std::ssize(storage->bytes()),
        "its elements lie outside their storage");
}

void verify_node(const Graph& graph, Value node, const Bindings& symbols) {
  for (const Value operand : node->operands) {
    check(operand->graph == &graph && operand->id < node->id, "an operand comes after it");
  }
  Graph requirements;
  const Type expected = node->op.infer(Typing(requirements, node->operands));
  check(expected == node.type(), "its type is {}, but its rule gives {}", node.type(), expected);

  evaluate(node.shape(), symbols);
  for (const Attribute& attribute : node->op.attributes()) {
    if (const auto* dim = std::get_if<Dim*>(&attribute.field)) (*dim)->evaluate(symbols);
    if (const auto* literal = std::get_if<Literal*>(&attribute.field)) verify_literal(**literal);
    if (const auto* dims = std::get_if<Shape*>(&attribute.field)) {
      for (const Dim& dim : **dims) dim.evaluate(symbols);
    }
  }
}

}  // namespace

void verify(const Graph& graph) {
  check(!graph.outputs().empty(), "the graph has no outputs");
  const Bindings symbols = input_symbols(graph);
  for (const Value node : graph.nodes()) {
    within(text("%{} = {}", node->id, node->op.name()), [&] { verify_node(graph, node, symbols); });
  }
  for (const Requirement& requirement : graph.requirements()) {
    requirement.left.evaluate(symbols);
    requirement.right.evaluate(symbols);
  }
}

}  // namespace pippin
