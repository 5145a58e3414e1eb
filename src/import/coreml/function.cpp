#include "import/coreml/function.h"

#include <algorithm>

#include "base/fork.h"
#include "import/coreml/assembly.h"
#include "import/coreml/op_reader.h"

namespace pippin::importer::coreml {
namespace {

/// It has no rule: see `output_ports`.
constexpr std::string_view kClassify = "classify";

const OpTable<Rule>& op_table() {
  return once([] {
    return OpTable<Rule>{compression_rules(), control_rules(), elementwise_rules(),
                         image_rules(),       index_rules(),   layer_rules(),
                         list_rules(),        pattern_rules(), random_rules(),
                         recurrent_rules(),   tensor_rules()};
  });
}

Opset opset_named(std::string_view name) {
  using enum Opset;
  return choose<Opset>("the opset", name,
                       {{"CoreML5", ios15},
                        {"CoreML6", ios16},
                        {"CoreML7", ios17},
                        {"CoreML8", ios18},
                        {"CoreML9", ios26}});
}

Classes read_classes(const OpReader& reader, const Operation& op) {
  check_length("the outputs", op.outputs.size(), 2);
  Classes classes{std::string(op.outputs[1].name), reader.labels("classes")};
  const Value scores = reader.stored("probabilities");
  reader.graph().require(
      {element_count(scores.shape()), Requirement::Relation::equal, std::ssize(classes.labels),
       text("there are {} classes for the scores {}", classes.labels.size(), scores.type())});
  return classes;
}

/// The value of a constant that is a string or a list.
const ValueProto* word_of(const Operation& op) {
  if (op.type != "const" || op.outputs.size() != 1 || op.outputs[0].type.is_numeric()) {
    return nullptr;
  }
  const auto value = op.attributes.find("val");
  return value == op.attributes.end() ? nullptr : &value->second;
}

void translate(Scope& scope, const Operation& op) {
  OpReader reader(scope, op);
  if (const ValueProto* word = word_of(op)) {
    scope.words.insert_or_assign(op.outputs[0].name, *word);
  } else if (op.type == kClassify) {
    check(!scope.classes, "a model can classify only once");
    scope.classes = read_classes(reader, op);
  } else {
    reader.finish(op_table().at(op.type)(reader));
  }
}

Value new_state(Assembly& assembly, const Variable& variable) {
  const auto& shape = variable.type.shape;
  check(shape && std::ranges::count(*shape, -1) == 0, "a state must have a fixed shape");
  return assembly.translation.graph().input(std::string(variable.name),
                                            {variable.type.dtype(), shape_of(*shape)});
}

Value value_of_input(Assembly& assembly, const Variable& variable) {
  const ValueType& type = variable.type;
  if (type.kind == ValueType::Kind::state) return new_state(assembly, variable);
  const Value given = assembly.feature(variable.name);
  return type.shape ? conform(given, type.dtype(), *type.shape) : cast(given, type.dtype());
}

void list_tensors(Translation& translation, const Block& body, std::vector<SourceTensor>& tensors) {
  for (const Operation& op : body.operations) {
    if (op.type == kClassify) continue;
    for (const auto& [name, type] : op.outputs) {
      if (!type.is_numeric()) continue;
      const auto& [value, declared] = translation.lookup(name);
      tensors.push_back(
          {std::string(name), {std::string(op.type), std::string(op.name())}, value, declared});
    }
  }
}

}  // namespace

std::vector<Port> output_ports(const Block& body) {
  std::vector<Port> ports;
  std::set<std::string_view> listed;  // A model that returns a value twice has one output.
  for (const std::string_view name : body.outputs) {
    if (listed.insert(name).second) ports.push_back({name, name});
  }
  const auto is_classify = [](const Operation& op) { return op.type == kClassify; };
  const auto classify = std::find_if(body.operations.begin(), body.operations.end(), is_classify);
  if (classify == body.operations.end()) return ports;

  const auto given = classify->inputs.find("probabilities");
  const bool is_given = given != classify->inputs.end() && given->second.size() == 1;
  const auto* scores = is_given ? std::get_if<std::string_view>(given->second.data()) : nullptr;
  if (!scores || classify->outputs.size() != 2) {
    fail_damaged("classify must turn one variable into a label and a dictionary");
  }
  std::erase_if(ports, [&](const Port& port) { return port.name == classify->outputs[0].name; });
  for (Port& port : ports) {
    if (port.name == classify->outputs[1].name) port.variable = *scores;
  }
  return ports;
}

bool is_supported(std::string_view op_type) {
  return op_table().contains(op_type) || op_type == kClassify;
}

void translate_block(Scope& scope, const Block& block) {
  for (const Operation& op : block.operations) {
    scope.translation.in_op(op.type, op.name(), [&] { translate(scope, op); });
  }
}

void add_program(Assembly& assembly, const ModelProto& model) {
  const Function& function = model.function.value();
  Translation& translation = assembly.translation;
  translation.forget_names();
  Scope scope{assembly.file, opset_named(function.opset), translation};
  for (const Variable& input : function.inputs) {
    within(text("input \"{}\"", input.name),
           [&] { translation.define(input.name, value_of_input(assembly, input)); });
    if (input.type.kind == ValueType::Kind::state) scope.states.insert(input.name);
  }

  translate_block(scope, function.body);
  list_tensors(translation, function.body, assembly.imported.tensors);

  for (const auto& [name, variable] : output_ports(function.body)) {
    assembly.features[name] = translation.as_declared(variable);
  }
  for (const Variable& input : function.inputs) {
    if (scope.states.contains(input.name))
      assembly.states.push_back(translation.as_declared(input.name));
  }
  if (scope.classes) assembly.imported.classes = std::move(scope.classes);
}

}  // namespace pippin::importer::coreml
