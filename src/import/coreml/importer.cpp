#include "import/coreml/importer.h"

#include <algorithm>

#include "import/coreml/model.h"
#include "import/coreml/op_reader.h"

namespace pippin::importer::coreml {
namespace {

/// It turns probabilities into a label and a dictionary, which are no tensors. So it has no rule:
/// the probabilities become an output under the dictionary's name, and the labels go beside them.
constexpr std::string_view kClassify = "classify";

const OpTable<Rule>& op_table() {
  static const OpTable<Rule> table{compression_rules(), elementwise_rules(), image_rules(),
                                   index_rules(),       layer_rules(),       pattern_rules(),
                                   random_rules(),      recurrent_rules(),   tensor_rules()};
  return table;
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

/// Visits the operations of `block`, and of every block within them.
template <class Visitor>
void for_each_operation(const Block& block, const Visitor& visit) {
  for (const Operation& op : block.operations) {
    visit(op);
    for (const Block& inner : op.blocks) for_each_operation(inner, visit);
  }
}

OpCounts count_ops(const Block& body) {
  OpCounts counts;
  for_each_operation(body, [&](const Operation& op) { ++counts[std::string(op.type)]; });
  return counts;
}

OpCounts unsupported(OpCounts counts) {
  std::erase_if(counts, [](const auto& entry) {
    return op_table().contains(entry.first) || entry.first == kClassify;
  });
  return counts;
}

/// A program doesn't name its unknown sizes, so each is called after its place.
TensorSpec spec_of(std::string_view role, std::string_view name, const ValueType& type) {
  return within(text("{} \"{}\"", role, name), [&] {
    TensorSpec spec{std::string(name), type.dtype()};
    for (const int64_t size : type.shape.value_or(Extents{})) {
      spec.shape.push_back({size, size < 0 ? text("{}_{}", name, spec.shape.size()) : ""});
    }
    return spec;
  });
}

const Feature& feature_of(const ProgramModel& model, const Variable& input) {
  static const Feature plain;
  const auto found = model.features.find(input.name);
  return found == model.features.end() ? plain : found->second;
}

TensorSpec input_spec(const ProgramModel& model, const Variable& input) {
  TensorSpec spec = spec_of("input", input.name, input.type);
  spec.pixels = feature_of(model, input).pixels;
  check(input.type.shape.has_value(), "input \"{}\" has no fixed rank", input.name);
  check(spec.pixels == Pixels::none || spec.shape.size() == 4,
        "input \"{}\" is a picture, but has the shape {}", input.name, *input.type.shape);
  return spec;
}

/// An output of the model, and the variable that holds it.
struct Port {
  std::string_view name;
  std::string_view variable;
};

std::vector<Port> output_ports(const Block& body) {
  std::vector<Port> ports;
  for (const std::string_view name : body.outputs) ports.push_back({name, name});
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

Classes read_classes(const OpReader& reader, const Operation& op) {
  check_length("the outputs", op.outputs.size(), 2);
  Classes classes{std::string(op.outputs[1].name), reader.labels("classes")};
  const Value scores = reader.stored("probabilities");
  reader.graph().require(
      {element_count(scores.shape()), Requirement::Relation::equal, std::ssize(classes.labels),
       text("there are {} classes for the scores {}", classes.labels.size(), scores.type())});
  return classes;
}

void require_ranges(Value input, const Variable& variable, const std::vector<SizeRange>& ranges) {
  using enum Requirement::Relation;
  for (size_t axis = 0; axis < std::min(ranges.size(), input.shape().size()); ++axis) {
    const Dim& size = input.shape()[axis];
    if (size.is_constant()) continue;
    const auto& [least, most] = ranges[axis];
    const std::string problem =
        text("axis {} of input \"{}\" is out of range", axis, variable.name);
    input.graph().require({least, at_most, size, problem});
    if (most) input.graph().require({size, at_most, *most, problem});
  }
}

/// The value of a constant that is a string or a list.
const ValueProto* word_of(const Operation& op) {
  if (op.type != "const" || op.outputs.size() != 1 || op.outputs[0].type.is_numeric()) {
    return nullptr;
  }
  const auto value = op.attributes.find("val");
  return value == op.attributes.end() ? nullptr : &value->second;
}

}  // namespace

ImportedModel import_function(ModelFile& file, const std::string& function) {
  const ProgramModel model = read_model(file.message, function);
  const Block& body = model.function.body;
  refuse_unsupported(unsupported(count_ops(body)));

  ImportedModel imported{.metadata = model.metadata};
  Scope scope{file, opset_named(model.function.opset)};
  Translation& translation = scope.translation;
  for (const Variable& variable : model.function.inputs) {
    const TensorSpec spec = input_spec(model, variable);
    const Value input = translation.input(spec);
    translation.define(variable.name, input);
    require_ranges(input, variable, feature_of(model, variable).ranges);
    if (spec.pixels != Pixels::none) imported.pictures[spec.name] = spec.pixels;
  }

  for (const Operation& op : body.operations) {
    translation.in_op(op.type, op.name(), [&] {
      OpReader reader(scope, op);
      if (const ValueProto* word = word_of(op)) {
        scope.words.emplace(op.outputs[0].name, *word);
      } else if (op.type == kClassify) {
        check(!imported.classes, "a model can classify only once");
        imported.classes = read_classes(reader, op);
      } else {
        reader.finish(op_table().at(op.type)(reader));
      }
    });
  }

  const std::vector<Port> ports = output_ports(body);
  check(!ports.empty(), "the model has no outputs");
  for (const auto& [name, variable] : ports) translation.output(name, variable);
  const auto holds_classes = [&](const Port& port) {
    return port.name == imported.classes->output;
  };
  if (imported.classes && std::none_of(ports.begin(), ports.end(), holds_classes)) {
    fail_damaged("the classifier's probabilities are not among the outputs");
  }
  imported.graph = std::move(translation.graph());
  return imported;
}

ModelSummary summarize(ModelFile& file, const std::string& function) {
  const ProgramModel model = read_model(file.message, function);
  const Block& body = model.function.body;
  ModelSummary summary{.format = text("Core ML program ({})", model.function.opset),
                       .metadata = model.metadata,
                       .op_counts = count_ops(body)};
  summary.unsupported_op_counts = unsupported(summary.op_counts);

  std::unordered_map<std::string_view, const ValueType*> types;
  for (const Variable& input : model.function.inputs) {
    types.emplace(input.name, &input.type);
    if (input.type.kind != ValueType::Kind::state)
      summary.inputs.push_back(input_spec(model, input));
  }
  for (const Operation& op : body.operations) {
    for (const Variable& output : op.outputs) types.emplace(output.name, &output.type);
  }
  for (const auto& [name, variable] : output_ports(body)) {
    if (!types.contains(variable)) fail_damaged(text("nothing gives the output \"{}\"", name));
    summary.outputs.push_back(spec_of("output", name, *types.at(variable)));
  }

  const auto weigh = [&](const ValueProto& value) {
    const ValueType type = value.type();
    if (!type.is_numeric() || !type.shape) return;
    if (type.element->supported) value.read(file);
    int64_t& total = summary.weight_bytes[std::string(type.element->name())];
    total = checked_add(total, type.element->byte_count(*type.shape));
  };
  for_each_operation(body, [&](const Operation& op) {
    for (const auto& [name, value] : op.attributes) weigh(value);
    for (const auto& [name, bindings] : op.inputs) {
      for (const Binding& binding : bindings) {
        if (const auto* value = std::get_if<ValueProto>(&binding)) weigh(*value);
      }
    }
  });
  return summary;
}

}  // namespace pippin::importer::coreml
