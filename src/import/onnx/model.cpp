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
  kType = 20,
};

enum class Type : uint8_t { real = 1, integer, string, tensor, graph, reals, integers, strings };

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

GraphProto read_graph(const Message& message, size_t depth);

NodeProto read_node(const Message& message, size_t depth) {
  enum : uint8_t { kInput = 1, kOutput = 2, kName = 3, kOpType = 4, kAttribute = 5, kDomain = 7 };
  NodeProto node{.type = std::string(message.string(kOpType)),
                 .name = message.string(kName),
                 .inputs = message.strings(kInput),
                 .outputs = message.strings(kOutput)};
  if (node.type.empty()) fail_damaged("an op has no type");
  check_limit(node.inputs.size(), kMaxPorts, "inputs of one op");
  check_limit(node.outputs.size(), kMaxPorts, "outputs of one op");
  if (const std::string_view domain = message.string(kDomain); !is_default_domain(domain)) {
    node.type = text("{}.{}", domain, node.type);
  }
  for (const Message& entry : message.messages(kAttribute)) {
    const std::string_view name = entry.string(attribute::kName);
    if (attribute::is(entry, attribute::Type::graph)) {
      node.bodies.emplace(name, read_graph(entry.message(attribute::kG), depth + 1));
    } else {
      node.attributes.emplace(name, entry);
    }
  }
  return node;
}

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

ValueInfoProto read_value_info(const Message& message) {
  enum : uint8_t { kName = 1, kType = 2, kTensorType = 1, kElemType = 1, kShape = 2 };
  const Message type = message.message(kType);
  const Message tensor = type.message(kTensorType);
  ValueInfoProto info{.name = message.string(kName),
                      .is_tensor = type.has(kTensorType) || type.highest_field() == 0};
  if (const int64_t code = tensor.integer(kElemType); code != 0) info.type = element_type(code);
  if (tensor.has(kShape)) info.shape = read_shape(tensor.message(kShape));
  return info;
}

GraphProto read_graph(const Message& message, size_t depth) {
  enum : uint8_t { kNode = 1, kInitializer = 5, kInput = 11, kOutput = 12, kSparse = 15 };
  check_limit(depth, kMaxNesting, "levels of nested graphs");
  GraphProto graph{.has_sparse_initializers = message.has(kSparse)};
  for (const Message& node : message.messages(kNode)) graph.nodes.push_back(read_node(node, depth));

  std::unordered_set<std::string_view> initialized;
  for (const Message& tensor : message.messages(kInitializer)) {
    initialized.insert(graph.initializers.emplace_back(tensor).name);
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
  enum : uint8_t { kGraph = 7, kOpsetImport = 8, kDomain = 1, kVersion = 2 };
  if (!message.has(kGraph) || !message.has(kOpsetImport)) {
    throw Error(text("the file is cut off, or is not a model: it has no {}",
                     message.has(kGraph) ? "opset" : "graph"),
                "download or export the model again");
  }
  ModelProto model{.graph = read_graph(message.message(kGraph), 0),
                   .metadata = read_metadata(message)};
  for (const Message& opset : message.messages(kOpsetImport)) {
    if (is_default_domain(opset.string(kDomain))) model.opset = opset.integer(kVersion);
  }
  return model;
}

}  // namespace pippin::importer::onnx
