#include "import/onnx/ports.h"

namespace pippin::importer::onnx {
namespace {

/// The names of the tensors that hold a port.
std::vector<std::string> tensor_names(std::string_view name, bool is_sequence, bool is_optional) {
  std::vector<std::string> names{std::string(name)};
  if (is_sequence) names.push_back(text("{}.shapes", name));
  if (is_optional) names.push_back(text("{}.present", name));
  return names;
}

DataType declared_type(std::string_view role, std::string_view name, const TypeProto& type) {
  return within(text("{} \"{}\"", role, name), [&] {
    check(type.is_supported,
          "only tensors, sequences of tensors and optionals of those are supported");
    return type.element ? DataType(*type.element) : DataType();
  });
}

void append_specs(const ValueInfoProto& port, std::string_view role,
                  std::vector<TensorSpec>& specs) {
  const TypeProto& type = port.type;
  const DType dtype = declared_type(role, port.name, type).dtype;
  const auto names = tensor_names(port.name, type.is_sequence, type.is_optional);
  if (type.is_sequence) {
    specs.push_back({names[0], dtype, {Dimension{}}});
    specs.push_back({names[1], DType::i64, {Dimension{}, Dimension{kMaxRank}}});
  } else {
    specs.push_back({names[0], dtype, type.shape.value_or(std::vector<Dimension>{})});
  }
  if (type.is_optional) specs.push_back({names.back(), DType::boolean, {}});
}

bool has_open_rank(const TypeProto& type) { return !type.shape && !type.is_sequence; }

void note_traits(std::map<std::string, PortTraits>& traits, std::string_view name, DataType type,
                 bool is_sequence, bool is_optional) {
  if (!type.small && !is_sequence && !is_optional) return;
  traits[std::string(name)] = {.small_type = type.small ? type.small->name : "",
                               .is_sequence = is_sequence,
                               .may_be_empty = is_optional};
}

/// With the sizes that are assumed in place of their symbols.
Value add_input(Scope& scope, TensorSpec spec) {
  for (Dimension& axis : spec.shape) {
    if (axis.size < 0) axis.size = scope.value_of(Dim::symbol(axis.name)).value_or(-1);
  }
  return scope.translation.input(spec);
}

}  // namespace

std::vector<TensorSpec> input_specs(const GraphProto& graph, const Assumptions& assumptions) {
  std::vector<TensorSpec> specs;
  for (const ValueInfoProto& input : graph.inputs) append_specs(input, "input", specs);
  std::set<std::string_view> inputs;
  std::set<std::string> taken;
  for (TensorSpec& spec : specs) {
    check(inputs.insert(spec.name).second, "two inputs are called \"{}\"", spec.name);
    if (assumptions.ranks.contains(spec.name)) spec.shape.resize(assumptions.ranks.at(spec.name));
    for (Dimension& axis : spec.shape) {
      if (is_new_symbol(axis.name)) axis.name += '_';
      taken.insert(axis.name);
    }
  }
  for (TensorSpec& spec : specs) {
    for (size_t axis = 0; axis < spec.shape.size(); ++axis) {
      auto& [size, name] = spec.shape[axis];
      // Some exporters write "?" for every such size, and don't mean them to be equal.
      if (size >= 0 || !(name.empty() || name == "?")) continue;
      name = text("{}_{}", spec.name, axis);
      while (!taken.insert(name).second) name += '_';
    }
  }
  return specs;
}

std::vector<TensorSpec> output_specs(const GraphProto& graph) {
  std::vector<TensorSpec> specs;
  for (const ValueInfoProto& output : graph.outputs) append_specs(output, "output", specs);
  return specs;
}

void declare_traits(const GraphProto& graph, ImportedModel& model) {
  for (const auto& [name, type] : graph.inputs) {
    note_traits(model.input_traits, name, declared_type("input", name, type), type.is_sequence,
                type.is_optional);
  }
  for (const auto& [name, type] : graph.outputs) {
    note_traits(model.output_traits, name, declared_type("output", name, type), type.is_sequence,
                type.is_optional);
  }
}

void translate_inputs(Scope& scope, const GraphProto& graph) {
  const Assumptions& assumed = scope.assumptions;
  const std::vector<TensorSpec> specs = input_specs(graph, assumed);
  Undecided undecided;
  for (const auto& [name, type] : graph.inputs) {
    if (!type.element)
      throw Error(text("input \"{}\" has no element type", name), "declare its type");
    if (has_open_rank(type) && !assumed.ranks.contains(std::string(name)))
      undecided.ranks.emplace(name);
  }
  if (!undecided.ranks.empty()) throw Undecided(undecided);

  auto spec = specs.begin();
  for (const auto& [name, type] : graph.inputs) {
    Object object(add_input(scope, *spec++), DataType(*type.element));
    if (type.is_sequence) {
      object.kind = Object::Kind::packed;
      object.parts.push_back(add_input(scope, *spec++));
      object.rank = type.shape ? static_cast<int>(type.shape->size()) : Object::kUnknownRank;
    }
    if (type.is_optional) object.is_present = add_input(scope, *spec++);

    const auto elements = assumed.elements.find(std::string(name));
    if (elements == assumed.elements.end()) {
      scope.define(name, object, {Scope::Source::Kind::model_input});
    } else {
      scope.define(name, {scope.translation.graph().constant(elements->second), object.type}, {});
    }
  }
}

/// A declared shape is only a hint, and is often wrong. A declared element type must hold.
void translate_outputs(Scope& scope, const GraphProto& graph, ImportedModel& model) {
  Graph& built = scope.translation.graph();
  for (const auto& [name, type] : graph.outputs) {
    Object object = scope.lookup(name);
    if (type.element) {
      object = type.is_optional ? wrapped(built, object) : unwrapped(scope.translation, object);
      check(DataType(*type.element) == object.type && type.is_sequence == object.is_sequence(),
            "output \"{}\" is declared as {}{}, but comes out as {}{}", name,
            type.is_sequence ? "a sequence of " : "", type.element->name(),
            object.is_sequence() ? "a sequence of " : "", object.type.name());
    }
    if (object.is_sequence()) object = in_general_form(built, object);
    built.set_origins(object.parts[0]->origins);
    object.parts[0] = cast(object.parts[0], object.type.dtype);
    built.set_origins({});

    const bool is_optional = static_cast<bool>(object.is_present);
    const auto names = tensor_names(name, object.is_sequence(), is_optional);
    const std::vector<Value> values = values_of({object});
    for (size_t i = 0; i < names.size(); ++i) built.output(names[i], values[i]);
    note_traits(model.output_traits, name, object.type, object.is_sequence(), is_optional);
  }
}

}  // namespace pippin::importer::onnx
