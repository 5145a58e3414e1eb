#include "import/onnx/importer.h"

#include "base/fork.h"
#include "import/deferred.h"
#include "import/limits.h"
#include "import/onnx/microsoft.h"
#include "import/onnx/op_reader.h"
#include "import/onnx/ports.h"

namespace pippin::importer::onnx {
namespace {

/// Earlier opsets broadcast by other rules.
constexpr int64_t kOldestOpset = 7;
/// Each may take a translation of its own, within that for the one before.
constexpr size_t kMaxAssumptions = 256;

const OpTable<Rule>& op_table() {
  return once([] {
    return OpTable<Rule>{
        attention_rules(),
        control_rules(),
        detection_rules(),
        elementwise_rules(),
        image_rules(),
        index_rules(),
        iterative_rules(),
        language_rules(),
        layer_rules(),
        loss_rules(),
        microsoft_attention_rules(),
        microsoft_layer_rules(),
        microsoft_low_bit_rules(),
        microsoft_quantized_rules(),
        packing_rules(),
        quantization_rules(),
        random_rules(),
        recurrent_rules(),
        sequence_rules(),
        signal_rules(),
        sliding_rules(),
        tensor_rules(),
    };
  });
}

/// Visits `graph`, and every graph within its ops.
template <class Visitor>
void for_each_graph(const GraphProto& graph, const Visitor& visit) {
  visit(graph);
  for (const NodeProto& node : graph.nodes) {
    for (const auto& [name, body] : node.bodies) for_each_graph(body, visit);
  }
}

OpCounts count_ops(const GraphProto& main) {
  OpCounts counts;
  for_each_graph(main, [&](const GraphProto& graph) {
    for (const NodeProto& node : graph.nodes) ++counts[node.type];
  });
  return counts;
}

OpCounts unsupported(OpCounts counts) {
  std::erase_if(counts, [](const auto& entry) { return op_table().contains(entry.first); });
  return counts;
}

template <class Body>
auto in_constant(const TensorProto& tensor, const Body& body) {
  return within(text("constant \"{}\"", tensor.name), body);
}

/// Reads each one, and returns their sizes by the name of their type.
std::map<std::string, int64_t> weigh_constants(const GraphProto& main, ModelFile& file) {
  std::map<std::string, int64_t> bytes;
  const auto weigh = [&](const TensorProto& tensor) {
    if (tensor.type.supported || tensor.type.packed_in)
      in_constant(tensor, [&] { tensor.read(file); });
    int64_t& total = bytes[std::string(tensor.type.name())];
    total = checked_add(total, tensor.type.byte_count(tensor.shape));
  };
  for_each_graph(main, [&](const GraphProto& graph) {
    for (const TensorProto& tensor : graph.initializers) weigh(tensor);
    for (const NodeProto& node : graph.nodes) {
      for (const auto& [name, attribute] : node.attributes) {
        if (attribute.is_tensor()) weigh(attribute.tensor());
      }
    }
  });
  return bytes;
}

void rename_axes(ValueInfoProto& input, const AxisNames& names) {
  if (!input.type.shape) return;
  for (size_t axis = 0; axis < input.type.shape->size(); ++axis) {
    const auto found = names.find({std::string(input.name), axis});
    if (found != names.end()) (*input.type.shape)[axis].name = found->second;
  }
}

/// Removes from `graph` the initializers that are `given`, and returns their replacements.
Initializers replace_initializers(GraphProto& graph, const Initializers& given) {
  Initializers replacements;
  std::erase_if(graph.initializers, [&](const TensorProto& tensor) {
    const auto found = given.find(std::string(tensor.name));
    if (found == given.end()) return false;
    const TensorView& view = found->second.view;
    check(tensor.type.supported == view.dtype && tensor.shape == view.shape,
          "initializer \"{}\" is {}{}, but its replacement is {}{}", tensor.name,
          tensor.type.name(), tensor.shape, view.dtype, view.shape);
    replacements.insert(*found);
    return true;
  });
  return replacements;
}

struct OpenModel {
  ModelFile file;
  ModelProto proto;
  Initializers replacements{};
};

ImportedModel translate(const std::shared_ptr<const OpenModel>& model, const Assumptions& assumed);

class Deferred final : public DeferredModel {
 public:
  Deferred(std::shared_ptr<const OpenModel> model, Assumptions assumed, Undecided undecided)
      : model_(std::move(model)), assumed_(std::move(assumed)), undecided_(std::move(undecided)) {
    inputs = input_specs(model_->proto.graph, assumed_);
    outputs = output_specs(model_->proto.graph);
    std::vector<std::string> questions;
    for (const auto& name : undecided_.ranks)
      questions.push_back(text("the rank of input \"{}\"", name));
    for (const auto& name : undecided_.elements)
      questions.push_back(text("the elements of input \"{}\"", name));
    if (!undecided_.formulas.empty()) questions.emplace_back("the sizes of its inputs");
    question = joined(questions, " and ");
  }

  std::string key_of(std::span<const TensorView> views) const override {
    const Assumptions found = answers(views);
    std::string key;
    for (const auto& [name, rank] : found.ranks) key += text("{} ", rank);
    for (const auto& [formula, value] : found.formulas) key += text("{} ", value);
    for (const auto& [name, literal] : found.elements) {
      key += to_string(literal.view.shape);
      key.append(static_cast<const char*>(literal.view.data),
                 literal.view.element_count() * size_of(literal.view.dtype));
    }
    return key;
  }

  ImportedModel import_for(std::span<const TensorView> views) const override {
    Assumptions all = assumed_;
    Assumptions found = answers(views);
    all.ranks.merge(found.ranks);
    all.elements.merge(found.elements);
    all.formulas.merge(found.formulas);
    return translate(model_, all);
  }

 private:
  /// It checks only what it relies on. The graph that results checks the rest.
  Assumptions answers(std::span<const TensorView> views) const {
    check(views.size() == inputs.size(), "the model takes {} inputs, but was given {}",
          inputs.size(), views.size());
    Assumptions found;
    Bindings sizes;
    for (size_t i = 0; i < views.size(); ++i) {
      const TensorSpec& spec = inputs[i];
      const TensorView& view = views[i];
      if (undecided_.ranks.contains(spec.name)) found.ranks[spec.name] = view.rank();
      if (!undecided_.ranks.empty()) continue;
      check(view.rank() == spec.shape.size(),
            "input \"{}\" has shape {}, but the model takes {} axes", spec.name, view.shape,
            spec.shape.size());
      for (size_t axis = 0; axis < view.rank(); ++axis) {
        if (spec.shape[axis].size < 0) sizes.emplace(spec.shape[axis].name, view.shape[axis]);
      }
      if (undecided_.elements.contains(spec.name)) found.elements[spec.name] = copied(spec, view);
    }
    for (const Dim& formula : undecided_.formulas)
      found.formulas[to_string(formula)] = formula.evaluate(sizes);
    return found;
  }

  static Literal copied(const TensorSpec& spec, const TensorView& view) {
    check(view.dtype == spec.dtype, "input \"{}\" has type {}, but the model takes {}", spec.name,
          view.dtype, spec.dtype);
    const int64_t count = view.element_count();
    check(view.memory == Memory::host && (view.data || count == 0) &&
              view.strides.size() == view.rank() && count <= Scope::kMaxDecidingElements,
          "input \"{}\" decides the model's graph, so it must have at most {} elements, in the "
          "host's memory",
          spec.name, Scope::kMaxDecidingElements);
    return Literal::of(Tensor::copy_of(view));
  }

  std::shared_ptr<const OpenModel> model_;
  Assumptions assumed_;
  Undecided undecided_;
};

std::string_view name_of(const NodeProto& node) {
  return node.name.empty() && !node.outputs.empty() ? node.outputs.front() : node.name;
}

/// Without their values, and with sequences and optionals among them.
std::vector<SourceTensor> list_tensors(const GraphProto& graph) {
  std::vector<SourceTensor> tensors;
  for (const TensorProto& weight : graph.initializers)
    tensors.push_back({std::string(weight.name)});
  for (const NodeProto& node : graph.nodes) {
    for (const std::string_view name : node.outputs) {
      if (!name.empty())
        tensors.push_back({std::string(name), {node.type, std::string(name_of(node))}});
    }
  }
  return tensors;
}

void find_values(Scope& scope, std::vector<SourceTensor>& tensors) {
  for (SourceTensor& tensor : tensors) {
    const Object object = scope.lookup(tensor.name);
    if (object.is_sequence() || object.is_present) continue;
    tensor.value = object.parts[0];
    tensor.declared = object.type.dtype;
  }
  std::erase_if(tensors, [](const SourceTensor& tensor) { return !tensor.value; });
}

ImportedModel translate(const std::shared_ptr<const OpenModel>& model, const Assumptions& assumed) {
  const GraphProto& graph = model->proto.graph;
  check(!graph.outputs.empty(), "the model has no outputs");
  check_limit(assumed.count(), kMaxAssumptions, "things about the inputs that decide the graph");

  ImportedModel result{.metadata = model->proto.metadata, .tensors = list_tensors(graph)};
  declare_traits(graph, result);
  ModelFile file = model->file;  // Reading it maps more files, and other threads may be doing so.
  Scope scope(file, model->proto.opset, assumed);
  try {
    translate_inputs(scope, graph);
    for (const auto& [name, literal] : model->replacements) {
      scope.define(
          name, Object(scope.translation.graph().constant(literal), DataType(literal.view.dtype)),
          {});
    }
    translate_graph(scope, graph);
    translate_outputs(scope, graph, result);
    find_values(scope, result.tensors);
    result.graph = std::move(scope.translation.graph());
  } catch (const Undecided& undecided) {
    result.deferred = std::make_shared<Deferred>(model, assumed, undecided);
  }
  return result;
}

}  // namespace

void translate_graph(Scope& scope, const GraphProto& graph) {
  const auto define = [&](const auto& tensor, const TensorProto& header) {
    scope.define(header.name,
                 in_constant(header,
                             [&] {
                               return Object(
                                   constant_of(scope.translation.graph(), tensor, scope.file),
                                   DataType(header.type));
                             }),
                 {});
  };
  for (const TensorProto& tensor : graph.initializers) define(tensor, tensor);
  for (const SparseTensorProto& tensor : graph.sparse_initializers) define(tensor, tensor.values);
  for (const NodeProto& node : graph.nodes) {
    scope.count_op();
    scope.translation.in_op(node.type, name_of(node), [&] {
      OpReader op(scope, node);
      op.finish(op_table().at(node.type)(op));
    });
  }
}

Objects translate_body(Scope& scope, const GraphProto& body, const Objects& inputs) {
  check(body.inputs.size() == inputs.size(), "expected its graph to have {} inputs, but found {}",
        inputs.size(), body.inputs.size());
  scope.count_op();
  Objects outputs;
  scope.in_block([&] {
    for (size_t i = 0; i < inputs.size(); ++i) {
      scope.define(body.inputs[i].name, inputs[i], {Scope::Source::Kind::loop_input});
    }
    translate_graph(scope, body);
    for (const ValueInfoProto& output : body.outputs) outputs.push_back(scope.lookup(output.name));
  });
  return outputs;
}

ImportedModel import_graph(ModelFile& file) { return import_graph(file, {}); }

ImportedModel import_graph(ModelFile& file, const Amendments& amendments) {
  const auto model = std::make_shared<OpenModel>(OpenModel{file, read_model(file.message)});
  for (ValueInfoProto& input : model->proto.graph.inputs) rename_axes(input, amendments.axis_names);
  model->replacements = replace_initializers(model->proto.graph, amendments.initializers);
  const ModelProto& proto = model->proto;
  refuse_unsupported(unsupported(count_ops(proto.graph)));
  if (proto.opset < kOldestOpset) {
    throw Error(text("the model uses opset {}, but the oldest that is supported is {}", proto.opset,
                     kOldestOpset),
                "upgrade it with onnx.version_converter");
  }
  ImportedModel imported = translate(model, {});
  // A model that is translated later must not find its weight files gone by then.
  if (imported.deferred) weigh_constants(proto.graph, model->file);
  return imported;
}

ModelSummary summarize(ModelFile& file) {
  const ModelProto model = read_model(file.message);
  ModelSummary summary{.format = text("ONNX (opset {})", model.opset),
                       .inputs = input_specs(model.graph),
                       .outputs = output_specs(model.graph),
                       .metadata = model.metadata,
                       .op_counts = count_ops(model.graph),
                       .weight_bytes = weigh_constants(model.graph, file)};
  summary.unsupported_op_counts = unsupported(summary.op_counts);
  return summary;
}

}  // namespace pippin::importer::onnx
