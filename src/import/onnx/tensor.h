#pragma once

#include "import/files.h"
#include "import/literals.h"

namespace pippin::importer::onnx {

/// For a `TensorProto.DataType`.
const ElementType& element_type(int64_t code);

/// A `TensorProto` whose elements have not been read yet.
struct TensorProto {
  explicit TensorProto(const Message& message);

  /// Finds the elements: in the raw bytes, in the field for their type, or in an external file.
  /// Those of a small type come as a list of their bytes.
  Literal read(ModelFile& file) const;

  Message message;
  std::string_view name;
  ElementType type;
  Extents shape;
};

/// Zeros, but for `values`. The `indices` are row-major places, or rows of coordinates.
struct SparseTensorProto {
  explicit SparseTensorProto(const Message& message)
      : values(message.message(1)), indices(message.message(2)), shape(message.numbers(3)) {}

  TensorProto values;
  TensorProto indices;
  Extents shape;
};

}  // namespace pippin::importer::onnx
