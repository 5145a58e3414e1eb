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
  Literal read(ModelFile& file) const;

  Message message;
  std::string_view name;
  ElementType type;
  Extents shape;
};

}  // namespace pippin::importer::onnx
