// From a model, which may be a pipeline of others, to one graph or to a summary.

#include "import/coreml/assembly.h"

#include <algorithm>

#include "import/coreml/function.h"
#include "import/coreml/importer.h"

namespace pippin::importer::coreml {
namespace {

/// Visits the programs and the models of suppression, in the order in which they run.
void for_each_stage(const ModelProto& model, const std::function<void(const ModelProto&)>& visit) {
  if (model.function || model.suppression) visit(model);
  for (const ModelProto& stage : model.stages) for_each_stage(stage, visit);
}

void for_each_op(const ModelProto& model, const std::function<void(const Operation&)>& visit) {
  for_each_stage(model, [&](const ModelProto& stage) {
    if (stage.function) for_each_operation(stage.function->body, visit);
  });
}

OpCounts count_ops(const ModelProto& model) {
  OpCounts counts;
  for_each_op(model, [&](const Operation& op) { ++counts[std::string(op.type)]; });
  return counts;
}

OpCounts unsupported(OpCounts counts) {
  std::erase_if(counts, [](const auto& entry) { return is_supported(entry.first); });
  return counts;
}

void refuse_custom_layer(const Operation& op) {
  if (op.type != "custom_layer") return;
  const auto name = op.attributes.find("class_name");
  throw Error(text("\"{}\" is a custom layer ({}), whose code is in an app and not in the model",
                   op.name(), name == op.attributes.end() ? "unnamed" : name->second.string()),
              "convert the source model again with that op written as a composite of MIL ops, "
              "which gives a complete ML Program");
}

/// A program doesn't name its unknown sizes, so each is called after its place.
TensorSpec spec_of(std::string_view name, DType dtype, const Extents& shape,
                   const Feature* feature) {
  TensorSpec spec{std::string(name), dtype};
  for (const int64_t size : shape) {
    spec.shape.push_back({size, size < 0 ? text("{}_{}", name, spec.shape.size()) : ""});
  }
  if (feature) {
    spec.pixels = feature->traits.pixels;
    spec.is_optional = feature->fill.has_value();
  }
  return spec;
}

TensorSpec spec_of(std::string_view role, std::string_view name, const ValueType& type,
                   const std::vector<Feature>& features) {
  return within(text("{} \"{}\"", role, name), [&] {
    return spec_of(name, type.dtype(), type.shape.value_or(Extents{}),
                   find_feature(features, name));
  });
}

/// The tensors among a pipeline's features.
std::vector<TensorSpec> specs_of(const std::vector<Feature>& features) {
  std::vector<TensorSpec> specs;
  for (const Feature& feature : features) {
    if (feature.dtype)
      specs.push_back(spec_of(feature.name, *feature.dtype, feature.shape(), &feature));
  }
  return specs;
}

/// A program's own types are more exact than its description, which has no scalars.
std::vector<TensorSpec> input_specs(const ModelProto& model) {
  if (!model.function) return specs_of(model.inputs);
  std::vector<TensorSpec> specs;
  for (const auto& [name, type] : model.function->inputs) {
    if (type.kind == ValueType::Kind::state) continue;
    const TensorSpec& spec = specs.emplace_back(spec_of("input", name, type, model.inputs));
    check(type.shape.has_value(), "input \"{}\" has no fixed rank", name);
    check(spec.pixels == Pixels::none || spec.shape.size() == 4,
          "input \"{}\" is a picture, but has the shape {}", name, *type.shape);
  }
  return specs;
}

void require_ranges(Value input, std::string_view name, const std::vector<SizeRange>& ranges) {
  using enum Requirement::Relation;
  for (size_t axis = 0; axis < std::min(ranges.size(), input.shape().size()); ++axis) {
    const Dim& size = input.shape()[axis];
    if (size.is_constant()) continue;
    const auto& [least, most] = ranges[axis];
    const std::string problem = text("axis {} of input \"{}\" is out of range", axis, name);
    input.graph().require({least, at_most, size, problem});
    if (most) input.graph().require({size, at_most, *most, problem});
  }
}

void add_input(Assembly& assembly, const TensorSpec& spec, const Feature* feature) {
  const Value input = assembly.translation.input(spec);
  assembly.features[input.as<Input>()->name] = input;
  if (!feature) return;
  PortTraits& traits = assembly.imported.input_traits[spec.name] = feature->traits;
  require_ranges(input, spec.name, traits.ranges);
  if (!feature->fill) return;
  const Extents shape = static_extents(input.shape()).value_or(traits.usual_shape);
  traits.fallback = filled(spec.dtype, shape, *feature->fill);
}

/// A classifier's label is left out.
std::vector<std::string_view> output_names(const Assembly& assembly, const ModelProto& model) {
  std::vector<std::string_view> names;
  if (model.function) {
    for (const Port& port : output_ports(model.function->body)) names.push_back(port.name);
    return names;
  }
  for (const Feature& output : model.outputs) {
    if (!assembly.imported.classes || assembly.features.contains(output.name))
      names.push_back(output.name);
  }
  return names;
}

void add_outputs(Assembly& assembly, const ModelProto& model) {
  Graph& graph = assembly.translation.graph();
  ImportedModel& imported = assembly.imported;
  const std::vector<std::string_view> names = output_names(assembly, model);
  check(!names.empty(), "the model has no outputs");
  for (const std::string_view name : names) {
    graph.output(std::string(name), assembly.feature(name));
    if (const Feature* feature = find_feature(model.outputs, name)) {
      imported.output_traits[std::string(name)] = feature->traits;
    }
  }
  if (imported.classes && std::ranges::count(names, imported.classes->output) == 0) {
    if (model.function) fail_damaged("the classifier's probabilities are not among the outputs");
    imported.classes.reset();
  }
  for (const Value state : assembly.states) {
    graph.output(text("state {}", imported.state_count++), state);
  }
}

std::vector<TensorSpec> output_specs(const ModelProto& model) {
  if (!model.function) return specs_of(model.outputs);
  const Block& body = model.function->body;
  std::unordered_map<std::string_view, const ValueType*> types;
  for (const Variable& input : model.function->inputs) types.emplace(input.name, &input.type);
  for (const Operation& op : body.operations) {
    for (const Variable& output : op.outputs) types.emplace(output.name, &output.type);
  }
  std::vector<TensorSpec> specs;
  for (const auto& [name, variable] : output_ports(body)) {
    if (!types.contains(variable)) fail_damaged(text("nothing gives the output \"{}\"", name));
    specs.push_back(spec_of("output", name, *types.at(variable), model.outputs));
  }
  return specs;
}

}  // namespace

Value Assembly::feature(std::string_view name) const {
  const auto found = features.find(name);
  check(found != features.end(), "no input or earlier stage gives a tensor \"{}\"", name);
  return found->second;
}

ImportedModel import_function(ModelFile& file, const std::string& function) {
  const ModelProto model = read_model(file.message, function);
  for_each_op(model, refuse_custom_layer);
  refuse_unsupported(unsupported(count_ops(model)));

  Assembly assembly{.file = file, .imported = {.metadata = model.metadata}};
  for (const TensorSpec& spec : input_specs(model)) {
    add_input(assembly, spec, find_feature(model.inputs, spec.name));
  }
  for_each_stage(model, [&](const ModelProto& stage) {
    stage.function ? add_program(assembly, stage) : add_suppression(assembly, stage);
  });
  add_outputs(assembly, model);
  assembly.imported.graph = std::move(assembly.translation.graph());
  return std::move(assembly.imported);
}

ModelSummary summarize(ModelFile& file, const std::string& function) {
  const ModelProto model = read_model(file.message, function);
  ModelSummary summary{
      .format = model.function      ? text("Core ML program ({})", model.function->opset)
                : model.suppression ? "Core ML non-maximum suppression"
                                    : text("Core ML pipeline ({} stages)", model.stages.size()),
      .inputs = input_specs(model),
      .outputs = output_specs(model),
      .metadata = model.metadata,
      .op_counts = count_ops(model)};
  summary.unsupported_op_counts = unsupported(summary.op_counts);
  for_each_stage(model, [&](const ModelProto& stage) {
    for (const auto& [name, type] :
         stage.function ? stage.function->inputs : std::vector<Variable>{}) {
      if (type.kind == ValueType::Kind::state)
        summary.states.push_back(spec_of("state", name, type, {}));
    }
  });

  const auto weigh = [&](const ValueProto& value) {
    const ValueType type = value.type();
    if (!type.is_numeric() || !type.shape) return;
    if (type.element->supported) value.read(file);
    int64_t& total = summary.weight_bytes[std::string(type.element->name())];
    total = checked_add(total, type.element->byte_count(*type.shape));
  };
  for_each_op(model, [&](const Operation& op) {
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
