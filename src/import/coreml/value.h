#pragma once

// The types and the constants of an ML Program, as MIL.proto has them.

#include <vector>

#include "import/files.h"
#include "import/literals.h"
#include "ir/graph.h"

namespace pippin::importer::coreml {

struct ValueType {
  enum class Kind : uint8_t { tensor, list, state, other };

  explicit ValueType(const Message& message);

  /// Whether it is a tensor of something other than strings.
  bool is_numeric() const;
  /// Throws unless it holds elements of a supported type. Sub-byte integers count as i8 or u8.
  DType dtype() const;

  Kind kind = Kind::other;
  std::optional<ElementType> element;  ///< For a tensor, or a list or a state of tensors.
  std::optional<Extents>
      shape;  ///< If the rank is fixed. An unknown size is -1. A list has one in front.
};

/// A `Value` message whose elements have not been read yet.
class ValueProto {
 public:
  explicit ValueProto(const Message& message) : message_(message) {}

  ValueType type() const;
  /// Finds a tensor's elements: in the message itself, or in a weight file. Sub-byte ones come as
  /// the list of bytes that they are packed in.
  Literal read(ModelFile& file) const;
  /// The tensor as a constant, behind a `Dequantize` if its elements are packed.
  Value add_to(Graph& graph, ModelFile& file) const;
  /// For a tensor of one string.
  std::string_view string() const;
  /// For a list of strings or of integers: each as text.
  std::vector<std::string> labels() const;

 private:
  Message message_;
};

}  // namespace pippin::importer::coreml
