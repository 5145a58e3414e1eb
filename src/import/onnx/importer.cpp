#include "import/onnx/importer.h"

#include "import/onnx/microsoft.h"
#include "import/onnx/op_reader.h"

namespace pippin::importer::onnx {
namespace {

/// Earlier opsets broadcast by other rules.
constexpr int64_t kOldestOpset = 7;

const OpTable<Rule>& op_table() {
  static const OpTable<Rule> table{attention_rules(),
                                   control_rules(),
                                   elementwise_rules(),
                                   image_rules(),
                                   index_rules(),
                                   layer_rules(),
                                   quantization_rules(),
                                   recurrent_rules(),
                                   signal_rules(), sliding_rules(),
                                   tensor_rules(),
                                   microsoft_attention_rules(),
                                   microsoft_layer_rules(),
                                   microsoft_low_bit_rules(),
                                   microsoft_quantized_rules()};
  return table;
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

Literal read_constant(const TensorProto& tensor, ModelFile& file) {
  return within(text("constant \"{}\"", tensor.name), [&] { return tensor.read(file); });
}

TensorSpec spec_of(const ValueInfoProto& info, std::string_view role) {
  return within(text("{} \"{}\"", role, info.name), [&] {
    check(info.is_tensor, "only tensors are supported, not sequences, maps or optionals");
    return TensorSpec{std::string(info.name), info.type ? info.type->dtype() : DType::f32,
                      info.shape.value_or(std::vector<Dimension>{})};
  });
}

/// Every size that is only known at run time gets a name, which no other has unless the file says.
std::vector<TensorSpec> input_specs(const GraphProto& graph) {
  std::vector<TensorSpec> specs;
  std::set<std::string_view> inputs;
  std::set<std::string> taken;
  for (const ValueInfoProto& input : graph.inputs) {
    check(inputs.insert(input.name).second, "two inputs are called \"{}\"", input.name);
    for (const Dimension& dim : specs.emplace_back(spec_of(input, "input")).shape) {
      taken.insert(dim.name);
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

void translate_inputs(const GraphProto& graph, Translation& translation) {
  const std::vector<TensorSpec> specs = input_specs(graph);
  for (size_t i = 0; i < specs.size(); ++i) {
    const ValueInfoProto& input = graph.inputs[i];
    if (!input.type || !input.shape) {
      throw Error(text("input \"{}\" has no {}", input.name, input.type ? "shape" : "element type"),
                  "declare its type and its axes; their sizes may be left open");
    }
    translation.define(input.name, translation.input(specs[i]));
  }
}

/// A declared shape is only a hint, and is often wrong. A declared element type must hold.
void translate_outputs(const GraphProto& graph, Translation& translation) {
  check(!graph.outputs.empty(), "the model has no outputs");
  for (const ValueInfoProto& output : graph.outputs) {
    const DType declared = spec_of(output, "output").dtype;
    const DType found = translation.lookup(output.name).declared;
    check(!output.type || declared == found, "output \"{}\" is declared as {}, but comes out as {}",
          output.name, declared, found);
    translation.output(output.name, output.name);
  }
}

}  // namespace

void translate_graph(Translation& translation, ModelFile& file, const GraphProto& graph,
                     int64_t opset) {
  check(!graph.has_sparse_initializers, "sparse initializers are not supported");
  for (const TensorProto& tensor : graph.initializers) {
    translation.define(tensor.name, translation.graph().constant(read_constant(tensor, file)));
  }
  for (const NodeProto& node : graph.nodes) {
    const bool is_nameless = node.name.empty() && !node.outputs.empty();
    translation.in_op(node.type, is_nameless ? node.outputs.front() : node.name, [&] {
      OpReader op(translation, file, node, opset);
      op.finish(op_table().at(node.type)(op));
    });
  }
}

ImportedModel import_graph(ModelFile& file) {
  const ModelProto model = read_model(file.message);
  const GraphProto& graph = model.graph;
  refuse_unsupported(unsupported(count_ops(graph)));
  if (model.opset < kOldestOpset) {
    throw Error(text("the model uses opset {}, but the oldest that is supported is {}", model.opset,
                     kOldestOpset),
                "upgrade it with onnx.version_converter");
  }

  Translation translation;
  translate_inputs(graph, translation);
  translate_graph(translation, file, graph, model.opset);
  translate_outputs(graph, translation);
  return {.graph = std::move(translation.graph()), .metadata = model.metadata};
}

ModelSummary summarize(ModelFile& file) {
  const ModelProto model = read_model(file.message);
  ModelSummary summary{.format = text("ONNX (opset {})", model.opset),
                       .inputs = input_specs(model.graph),
                       .metadata = model.metadata,
                       .op_counts = count_ops(model.graph)};
  summary.unsupported_op_counts = unsupported(summary.op_counts);
  for (const ValueInfoProto& output : model.graph.outputs) {
    summary.outputs.push_back(spec_of(output, "output"));
  }

  const auto weigh = [&](const TensorProto& tensor) {
    if (tensor.type.supported) read_constant(tensor, file);
    int64_t& total = summary.weight_bytes[std::string(tensor.type.name())];
    total = checked_add(total, tensor.type.byte_count(tensor.shape));
  };
  for_each_graph(model.graph, [&](const GraphProto& graph) {
    for (const TensorProto& tensor : graph.initializers) weigh(tensor);
    for (const NodeProto& node : graph.nodes) {
      for (const auto& [name, attribute] : node.attributes) {
        if (attribute.is_tensor()) weigh(attribute.tensor());
      }
    }
  });
  return summary;
}

}  // namespace pippin::importer::onnx
