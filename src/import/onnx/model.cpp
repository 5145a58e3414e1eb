#include "import/onnx/model.h"

#include <bit>
#include <unordered_set>

#include "import/limits.h"

namespace pippin::importer::onnx {
namespace {

namespace attribute {

enum Field : uint8_t {
  kName = 1,
  kF = 2,
  kI = 3,
  kS = 4,
  kT = 5,
  kG = 6,
  kFloats = 7,
  kInts = 8,
  kStrings = 9,
  kTp = 14,
  kType = 20,
  kRefAttrName = 21,
  kSparseTensor = 22,
};

enum class Type : uint8_t {
  real = 1,
  integer,
  string,
  tensor,
  graph,
  reals,
  integers,
  strings,
  sparse_tensor = 11,
  type = 13
};

bool is(const Message& message, Type type) {
  return message.integer(kType) == static_cast<int64_t>(type);
}

void expect(const Message& message, Type type, std::string_view what) {
  check(is(message, type), "expected the attribute {} to be {}", message.string(kName), what);
}

std::vector<float> floats_in(const Message& message, Field field) {
  std::vector<float> reals;
  for (const int64_t bits : message.numbers(field, Message::Encoding::fixed32)) {
    reals.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
  }
  return reals;
}

}  // namespace attribute

bool is_default_domain(std::string_view domain) { return domain.empty() || domain == "ai.onnx"; }

/// Of the default domain, or 0.
int64_t read_opset(const Message& message, uint32_t field) {
  enum : uint8_t { kDomain = 1, kVersion = 2 };
  int64_t version = 0;
  for (const Message& opset : message.messages(field)) {
    if (is_default_domain(opset.string(kDomain))) version = opset.integer(kVersion);
  }
  return version;
}

std::string qualified(std::string_view domain, std::string_view name) {
  return is_default_domain(domain) ? std::string(name) : text("{}.{}", domain, name);
}

namespace node {

enum Field : uint8_t { kInput = 1, kOutput, kName, kOpType, kAttribute, kDomain = 7, kOverload };

std::string type_of(const Message& message) {
  if (message.string(kOpType).empty()) fail_damaged("an op has no type");
  return qualified(message.string(kDomain), message.string(kOpType));
}

}  // namespace node

std::vector<Dimension> read_shape(const Message& message) {
  enum : uint8_t { kDim = 1, kDimValue = 1, kDimParam = 2 };
  std::vector<Dimension> shape;
  for (const Message& dim : message.messages(kDim)) {
    check_limit(shape.size() + 1, kMaxRank, "axes in a shape");
    const int64_t size = dim.has(kDimValue) ? dim.integer(kDimValue) : -1;
    shape.push_back({std::max<int64_t>(size, -1), std::string(dim.string(kDimParam))});
  }
  return shape;
}

TypeProto read_type(Message message) {
  enum : uint8_t {
    kTensorType = 1,
    kSequenceType = 4,
    kOptionalType = 9,
    kElemType = 1,
    kShape = 2
  };
  const auto unwrap = [&](uint32_t field) {
    const bool is_wrapped = message.has(field);
    if (is_wrapped) message = message.message(field).message(kElemType);
    return is_wrapped;
  };
  TypeProto type;
  type.is_optional = unwrap(kOptionalType);
  type.is_sequence = unwrap(kSequenceType);
  type.is_supported = message.has(kTensorType) || message.highest_field() == 0;
  const Message tensor = message.message(kTensorType);
  if (const int64_t code = tensor.integer(kElemType); code != 0) type.element = element_type(code);
  if (tensor.has(kShape)) type.shape = read_shape(tensor.message(kShape));
  return type;
}

/// Reads graphs, with a function's body in place of each call of it.
class GraphReader {
 public:
  GraphReader(const Message& message, ModelProto& model) : model_(model) {
    enum : uint8_t { kFunctions = 25, kName = 1, kDomain = 10, kOverload = 13 };
    for (const Message& function : message.messages(kFunctions)) {
      const std::string type = qualified(function.string(kDomain), function.string(kName));
      functions_.emplace(std::pair(type, function.string(kOverload)), function);
    }
  }

  GraphProto read_graph(const Message& message, size_t depth) {
    enum : uint8_t { kNode = 1, kInitializer = 5, kInput = 11, kOutput = 12, kSparse = 15 };
    check_limit(depth, kMaxNesting, "levels of nested graphs");
    GraphProto graph;
    const std::vector<Message> nodes = message.messages(kNode);
    // The least that `Scope::count_op` will count, so that too much is refused before it is built.
    check_limit(ops_ += nodes.size() * (1 + loops_ * loops_), kMaxListLength, "ops to translate");
    for (const Message& node : nodes) read_node(node, depth, graph.nodes);

    std::unordered_set<std::string_view> initialized;
    const auto note = [&](TensorProto& tensor) {
      initialized.insert(tensor.name = renamed(tensor.name));
    };
    for (const Message& tensor : message.messages(kInitializer)) {
      note(graph.initializers.emplace_back(tensor));
    }
    for (const Message& tensor : message.messages(kSparse)) {
      note(graph.sparse_initializers.emplace_back(tensor).values);
    }
    for (const Message& input : message.messages(kInput)) {
      ValueInfoProto info = read_value_info(input);
      if (!initialized.contains(info.name)) graph.inputs.push_back(std::move(info));
      check_limit(graph.inputs.size(), kMaxPorts, "inputs");
    }
    for (const Message& output : message.messages(kOutput)) {
      graph.outputs.push_back(read_value_info(output));
      check_limit(graph.outputs.size(), kMaxPorts, "outputs");
    }
    return graph;
  }

 private:
  struct Call;
  /// An attribute as it was written, and the call within which that was.
  struct Argument {
    Message attribute;
    Call* call;
  };
  struct Call {
    std::string_view function;
    std::map<std::string_view, std::string_view> names{};
    std::map<std::string_view, Argument> arguments{};
  };

  /// A function may call another many times, and that one a third.
  void count_inlined(size_t count) {
    if (depth_of_calls_ > 0) check_inlined(inlined_ += count);
  }

  static void check_inlined(size_t count) {
    check_limit(count, kMaxListLength, "ops and values in the calls of functions");
  }

  /// The least that a call will add to that count, so that too much is refused before it is built.
  size_t size_of_call(const Message& function, size_t depth) {
    enum : uint8_t { kNode = 7 };
    if (const auto known = call_sizes_.find(&function); known != call_sizes_.end())
      return known->second;
    check_limit(depth, kMaxNesting, "levels of nested functions");
    size_t size = 0;
    for (const Message& inner : function.messages(kNode)) {
      size += 1 + inner.strings(node::kInput).size() + inner.strings(node::kOutput).size();
      if (const Message* called = function_called_by(inner))
        size += size_of_call(*called, depth + 1);
      check_inlined(size);
    }
    return call_sizes_[&function] = size;
  }

  const Message* function_called_by(const Message& message) const {
    const auto found = functions_.find({node::type_of(message), message.string(node::kOverload)});
    return found == functions_.end() ? nullptr : &found->second;
  }

  /// A value within a function has a name of its own for each call.
  std::string_view renamed(std::string_view name) {
    count_inlined(1);
    if (!call_ || name.empty()) return name;
    const auto [entry, is_new] = call_->names.try_emplace(name);
    if (is_new)
      entry->second = model_.local_names->emplace_back(
          text("{:.64}/{:.64}#{}", call_->function, name, inlined_));
    return entry->second;
  }

  ValueInfoProto read_value_info(const Message& message) {
    enum : uint8_t { kName = 1, kType = 2 };
    return {renamed(message.string(kName)), read_type(message.message(kType))};
  }

  /// A reference to an attribute that the caller left out is left out too.
  std::map<std::string_view, Argument> read_arguments(const Message& message, uint32_t field) {
    std::map<std::string_view, Argument> arguments;
    for (const Message& entry : message.messages(field)) {
      count_inlined(1);
      const std::string_view name = entry.string(attribute::kName);
      const std::string_view reference = entry.string(attribute::kRefAttrName);
      if (reference.empty()) {
        arguments.emplace(name, Argument{entry, call_});
      } else if (call_ && call_->arguments.contains(reference)) {
        arguments.emplace(name, call_->arguments.at(reference));
      }
    }
    return arguments;
  }

  void read_node(const Message& message, size_t depth, std::vector<NodeProto>& nodes) {
    using enum node::Field;
    NodeProto node{.type = node::type_of(message),
                   .name = renamed(message.string(kName)),
                   .inputs = message.strings(kInput),
                   .outputs = message.strings(kOutput)};
    check_limit(node.inputs.size(), kMaxPorts, "inputs of one op");
    check_limit(node.outputs.size(), kMaxPorts, "outputs of one op");
    for (std::string_view& name : node.inputs) name = renamed(name);
    for (std::string_view& name : node.outputs) name = renamed(name);

    auto arguments = read_arguments(message, kAttribute);
    if (const Message* function = function_called_by(message)) {
      check_inlined(inlined_ + size_of_call(*function, depth + 1));
      Call call{.function = node.type, .arguments = std::move(arguments)};
      return read_call(*function, node, call, depth + 1, nodes);
    }
    for (const auto& [name, argument] : arguments) {
      if (attribute::is(argument.attribute, attribute::Type::graph)) {
        Call* const own = std::exchange(call_, argument.call);
        const size_t loops = std::exchange(loops_, loops_ + (node.type == "Loop" ? 1 : 0));
        node.bodies.emplace(name, read_graph(argument.attribute.message(attribute::kG), depth + 1));
        loops_ = loops;
        call_ = own;
      } else {
        node.attributes.emplace(name, argument.attribute);
      }
    }
    nodes.push_back(std::move(node));
  }

  void read_call(const Message& function, const NodeProto& node, Call& call, size_t depth,
                 std::vector<NodeProto>& nodes) {
    enum : uint8_t { kInput = 4, kOutput = 5, kNode = 7, kOpsetImport = 9, kDefaults = 11 };
    check_limit(depth, kMaxNesting, "levels of nested functions");
    if (model_.opset == 0) model_.opset = read_opset(function, kOpsetImport);
    const auto inputs = function.strings(kInput);
    const auto outputs = function.strings(kOutput);
    check(node.inputs.size() <= inputs.size() && node.outputs.size() <= outputs.size(),
          "the function {} has {} inputs and {} outputs, but is called with {} and {}", node.type,
          inputs.size(), outputs.size(), node.inputs.size(), node.outputs.size());
    ++depth_of_calls_;
    count_inlined(inputs.size() + outputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      call.names[inputs[i]] = i < node.inputs.size() ? node.inputs[i] : "";
    }
    std::vector<NodeProto> copies;  // Of outputs that are inputs too, or that come twice.
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i].empty()) continue;
      const auto [entry, is_new] = call.names.emplace(outputs[i], node.outputs[i]);
      if (!is_new) copies.push_back({"Identity", {}, {entry->second}, {node.outputs[i]}});
    }

    Call* const caller = std::exchange(call_, &call);
    call.arguments.merge(read_arguments(function, kDefaults));
    for (const Message& inner : function.messages(kNode)) read_node(inner, depth, nodes);
    nodes.insert(nodes.end(), copies.begin(), copies.end());
    call_ = caller;
    --depth_of_calls_;
  }

  ModelProto& model_;
  std::map<std::pair<std::string, std::string_view>, Message> functions_;  // By type and overload.
  Call* call_ = nullptr;                                                   // The innermost.
  std::map<const Message*, size_t> call_sizes_;
  size_t depth_of_calls_ = 0;
  size_t inlined_ = 0;
  size_t loops_ = 0;  // Around the graph that is being read.
  size_t ops_ = 0;
};

Metadata read_metadata(const Message& model) {
  enum : uint8_t { kModelVersion = 5, kDocString = 6, kMetadataProps = 14, kKey = 1, kValue = 2 };
  Metadata metadata;
  if (const auto doc = model.string(kDocString); !doc.empty()) metadata["description"] = doc;
  if (const int64_t version = model.integer(kModelVersion); version != 0) {
    metadata["version"] = std::to_string(version);
  }
  for (const Message& entry : model.messages(kMetadataProps)) {
    metadata[std::string(entry.string(kKey))] = entry.string(kValue);
  }
  for (const std::string key : {"author", "license"}) {
    if (const auto found = metadata.find("model_" + key); found != metadata.end()) {
      metadata.emplace(key, found->second);
    }
  }
  return metadata;
}

}  // namespace

int64_t AttributeProto::integer() const {
  attribute::expect(message_, attribute::Type::integer, "an integer");
  return message_.integer(attribute::kI);
}

float AttributeProto::real() const {
  attribute::expect(message_, attribute::Type::real, "a float");
  const std::vector<float> written = attribute::floats_in(message_, attribute::kF);
  return written.empty() ? 0 : written.back();
}

std::string_view AttributeProto::string() const {
  attribute::expect(message_, attribute::Type::string, "a string");
  return message_.string(attribute::kS);
}

TensorProto AttributeProto::tensor() const {
  attribute::expect(message_, attribute::Type::tensor, "a tensor");
  return TensorProto(message_.message(attribute::kT));
}

SparseTensorProto AttributeProto::sparse_tensor() const {
  attribute::expect(message_, attribute::Type::sparse_tensor, "a sparse tensor");
  return SparseTensorProto(message_.message(attribute::kSparseTensor));
}

TypeProto AttributeProto::type() const {
  attribute::expect(message_, attribute::Type::type, "a type");
  return read_type(message_.message(attribute::kTp));
}

std::vector<int64_t> AttributeProto::integers() const {
  attribute::expect(message_, attribute::Type::integers, "a list of integers");
  return message_.numbers(attribute::kInts);
}

std::vector<float> AttributeProto::reals() const {
  attribute::expect(message_, attribute::Type::reals, "a list of floats");
  return attribute::floats_in(message_, attribute::kFloats);
}

std::vector<std::string_view> AttributeProto::strings() const {
  attribute::expect(message_, attribute::Type::strings, "a list of strings");
  return message_.strings(attribute::kStrings);
}

bool AttributeProto::is_tensor() const { return attribute::is(message_, attribute::Type::tensor); }

ModelProto read_model(const Message& message) {
  enum : uint8_t { kGraph = 7, kOpsetImport = 8 };
  if (!message.has(kGraph) || !message.has(kOpsetImport)) {
    throw Error(text("the file is cut off, or is not a model: it has no {}",
                     message.has(kGraph) ? "opset" : "graph"),
                "download or export the model again");
  }
  ModelProto model{.opset = read_opset(message, kOpsetImport),
                   .metadata = read_metadata(message),
                   .local_names = std::make_unique<std::deque<std::string>>()};
  model.graph = GraphReader(message, model).read_graph(message.message(kGraph), 0);
  return model;
}

}  // namespace pippin::importer::onnx
