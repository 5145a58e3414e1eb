#include "ir/verifier.h"

#include "ir/typing.h"

namespace pippin {
namespace {

void verify_symbols(const Symbols& used, const Symbols& known) {
  for (const std::string& symbol : used) {
    check(known.contains(symbol), "no input gives the size {}", quoted_if_needed(symbol));
  }
}

/// In an input or a control op, a formula that is nothing but a symbol defines it.
void define_symbols(const Op& op, Symbols& known) {
  if (!op.as<Input>() && !op.flags().control) return;
  for (const Attribute& attribute : op.attributes()) {
    if (const auto* dim = std::get_if<Dim*>(&attribute.field)) (*dim)->collect_symbols(known);
    const auto* type = std::get_if<Type*>(&attribute.field);
    for (const Dim& dim : type ? (*type)->shape : Shape{}) {
      if (const auto name = dim.as_symbol()) known.insert(*name);
    }
  }
}

void verify_graph(const Graph& graph, Symbols known);

void verify_literal(const Literal& literal) {
  const auto& [storage, view] = literal;
  const Range elements = reach(view.shape, view.strides);
  if (elements.size() == 0) return;
  const int64_t start = static_cast<const std::byte*>(view.data) - storage->bytes().data();
  check(start + elements.begin * size_of(view.dtype) >= 0 &&
            start + elements.end * size_of(view.dtype) <= std::ssize(storage->bytes()),
        "its elements lie outside their storage");
}

void verify_node(const Graph& graph, Value node, Symbols& known) {
  for (const Value operand : node->operands) {
    check(operand->graph == &graph && operand->id < node->id, "an operand comes after it");
  }
  Graph requirements;
  const Type expected = node->op.infer(Typing(requirements, node->operands));
  check(expected == node.type(), "its type is {}, but its rule gives {}", node.type(), expected);

  define_symbols(node->op, known);
  Symbols used;
  node->op.collect_symbols(used);
  verify_symbols(used, known);
  for (const Attribute& attribute : node->op.attributes()) {
    if (const auto* literal = std::get_if<Literal*>(&attribute.field)) verify_literal(**literal);
    if (const auto* inner = std::get_if<Subgraph*>(&attribute.field)) verify_graph(***inner, known);
  }
}

void verify_names(const Graph& graph) {
  std::set<std::string_view> names;
  for (const Value input : graph.inputs()) {
    const std::string& name = input.as<Input>()->name;
    check(names.insert(name).second, "two inputs are called \"{}\"", name);
  }
  names.clear();
  for (const Output& output : graph.outputs()) {
    check(names.insert(output.name).second, "two outputs are called \"{}\"", output.name);
  }
}

void verify_graph(const Graph& graph, Symbols known) {
  verify_names(graph);
  for (const Value input : graph.inputs()) define_symbols(input->op, known);
  for (const Value node : graph.nodes()) {
    within(text("%{} = {}", node->id, node->op.name()), [&] { verify_node(graph, node, known); });
  }
  Symbols used;
  for (const Requirement& requirement : graph.requirements()) {
    requirement.left.collect_symbols(used);
    requirement.right.collect_symbols(used);
  }
  verify_symbols(used, known);
}

}  // namespace

void verify(const Graph& graph) {
  check(!graph.outputs().empty(), "the graph has no outputs");
  for (const Value input : graph.inputs()) {
    for (const Dim& dim : input.shape()) {
      check(dim.is_constant() || dim.as_symbol(), "the size {} is neither a number nor a symbol",
            dim);
    }
  }
  verify_graph(graph, {});
}

}  // namespace pippin
