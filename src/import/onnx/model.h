#pragma once

// The structure of an ONNX file, under the names that onnx.proto uses. Strings point into the file.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "import/onnx/tensor.h"
#include "pippin/signature.h"

namespace pippin::importer::onnx {

struct GraphProto;

/// Each getter throws if the attribute is of another type.
class AttributeProto {
 public:
  explicit AttributeProto(const Message& message) : message_(message) {}

  int64_t integer() const;
  float real() const;
  std::string_view string() const;
  TensorProto tensor() const;
  std::vector<int64_t> integers() const;
  std::vector<float> reals() const;
  std::vector<std::string_view> strings() const;

  bool is_tensor() const;

 private:
  Message message_;
};

struct NodeProto {
  std::string type;  ///< With its domain in front, unless that is the default one.
  std::string_view name;
  std::vector<std::string_view> inputs;  ///< An empty name stands for one that is left out.
  std::vector<std::string_view> outputs;
  std::map<std::string_view, AttributeProto> attributes;
  std::map<std::string_view, GraphProto> bodies;  ///< The attributes that are graphs.
};

/// An input or an output of a graph.
struct ValueInfoProto {
  std::string_view name;
  bool is_tensor = true;  ///< Rather than a sequence, a map or an optional.
  std::optional<ElementType> type;
  std::optional<std::vector<Dimension>> shape;
};

struct GraphProto {
  std::vector<NodeProto> nodes;
  std::vector<TensorProto> initializers;
  bool has_sparse_initializers = false;
  /// Without those that have an initializer, which older files list as inputs too.
  std::vector<ValueInfoProto> inputs;
  std::vector<ValueInfoProto> outputs;
};

struct ModelProto {
  int64_t opset = 0;  ///< Of the default domain, or 0 if the model doesn't import that.
  GraphProto graph;
  Metadata metadata;
};

ModelProto read_model(const Message& message);

}  // namespace pippin::importer::onnx
