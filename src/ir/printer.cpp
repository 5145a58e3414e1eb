#include "ir/printer.h"

#include "ir/scalar.h"

namespace pippin {
namespace {

std::string elements_text(const TensorView& view) {
  if (view.element_count() > kMaxPrintedElements) return "...";
  if (widened(view.dtype) == DType::f32) return joined(elements_of<float>(view));
  return visit_exact(view.dtype, [&]<class T>(T) { return joined(elements_of<T>(view)); });
}

struct FieldPrinter {
  std::string operator()(const auto* field) const { return text("{}", *field); }
  std::string operator()(std::string* field) const { return quoted_if_needed(*field); }
  std::string operator()(Axes* field) const { return "[" + joined(*field) + "]"; }
  std::string operator()(Choice field) const { return std::string(field.names[*field.index]); }
  std::string operator()(Subgraph* field) const {
    std::string block = "{\n";
    for (const char c : *field ? to_string(**field) : "") {
      if (block.back() == '\n') block += "  ";
      block += c;
    }
    return block + "}";
  }
  std::string operator()(Literal* field) const {
    const TensorView& view = field->view;
    return text("{}{}{{{}}}", view.dtype, view.shape, elements_text(view));
  }
};

std::string node_text(Value node) {
  std::vector<std::string> arguments;
  for (const Value operand : node->operands) arguments.push_back(text("%{}", operand->id));
  for (std::string& attribute : attribute_texts(node->op))
    arguments.push_back(std::move(attribute));
  const std::string call = text("%{} = {}({})", node->id, node->op.name(), joined(arguments));
  return node->operands.empty() ? call : text("{} : {}", call, node.type());
}

}  // namespace

std::vector<std::string> attribute_texts(const Op& op) {
  std::vector<std::string> texts;
  for (const Attribute& attribute : op.attributes()) {
    texts.push_back(text("{}={}", attribute.name, std::visit(FieldPrinter{}, attribute.field)));
  }
  return texts;
}

std::string to_string(const Graph& graph) {
  std::string result;
  for (const Value node : graph.nodes()) result += node_text(node) + "\n";
  for (const Requirement& requirement : graph.requirements()) {
    result += text("require {} {} {} {}\n", requirement.left,
                   Requirement::kSigns[static_cast<size_t>(requirement.relation)],
                   requirement.right, quoted_if_needed(requirement.message));
  }
  for (const Output& output : graph.outputs()) {
    result += text("output {} = %{}\n", quoted_if_needed(output.name), output.value->id);
  }
  return result;
}

}  // namespace pippin
