#pragma once

// The structure of an ONNX file, under the names that onnx.proto uses. Strings point into the file,
// or into the `ModelProto`. Each call of a model's own function has been replaced by its body.

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "import/onnx/tensor.h"
#include "pippin/signature.h"

namespace pippin::importer::onnx {

struct GraphProto;

/// A tensor or a sequence of tensors, either of which may be optional.
struct TypeProto {
  bool is_supported = true;  ///< Rather than a map, a sparse tensor or a deeper nest.
  bool is_sequence = false;
  bool is_optional = false;
  std::optional<ElementType> element;
  std::optional<std::vector<Dimension>> shape;
};

/// Each getter throws if the attribute is of another type.
class AttributeProto {
 public:
  explicit AttributeProto(const Message& message) : message_(message) {}

  int64_t integer() const;
  float real() const;
  std::string_view string() const;
  TensorProto tensor() const;
  SparseTensorProto sparse_tensor() const;
  TypeProto type() const;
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
  TypeProto type;
};

struct GraphProto {
  std::vector<NodeProto> nodes;
  std::vector<TensorProto> initializers;
  std::vector<SparseTensorProto> sparse_initializers;
  /// Without those that have an initializer, which older files list as inputs too.
  std::vector<ValueInfoProto> inputs;
  std::vector<ValueInfoProto> outputs;
};

struct ModelProto {
  int64_t opset = 0;  ///< Of the default domain, or 0 if the model doesn't import that.
  GraphProto graph;
  Metadata metadata;
  std::unique_ptr<std::deque<std::string>> local_names;  ///< Of the values within functions.
};

ModelProto read_model(const Message& message);

}  // namespace pippin::importer::onnx
