#pragma once

// From the bytes of a constant in a file to a `Literal`.

#include <optional>
#include <span>
#include <string_view>

#include "import/protobuf.h"
#include "ir/type.h"

namespace pippin::importer {

/// One of a format's element types. A model can be described even if Pippin lacks some of them.
struct ElementType {
  constexpr ElementType(int64_t code, DType dtype) : code(code), supported(dtype) {}
  constexpr ElementType(int64_t code, std::string_view name, int64_t bits,
                        std::optional<DType> packed_in = {})
      : code(code), other_name(name), other_bits(bits), packed_in(packed_in) {}

  std::string_view name() const { return supported ? name_of(*supported) : other_name; }
  /// Throws if there is none.
  DType dtype() const;
  /// The size of a tensor of this type, packed without gaps.
  int64_t byte_count(const Extents& shape) const;

  int64_t code;  ///< The format's number for it.
  std::optional<DType> supported;
  std::string_view other_name;
  int64_t other_bits = 0;
  /// For sub-byte integers: i8 or u8, the type of the bytes in which `Dequantize` takes them.
  std::optional<DType> packed_in;
};

const ElementType& find_element_type(std::span<const ElementType> types, int64_t code);

/// A constant whose elements are `bytes`, which lie in `storage` and must be just enough.
Literal literal_at(std::shared_ptr<const Storage> storage, std::string_view bytes, DType dtype,
                   const Extents& shape);

/// The same for any type that Pippin can hold. Sub-byte integers become a list of their bytes.
Literal literal_at(std::shared_ptr<const Storage> storage, std::string_view bytes,
                   const ElementType& type, const Extents& shape);

/// A constant whose elements are a repeated field of `message`, which lies in `storage`: floats for
/// f32, doubles for f64, and otherwise integers that hold each element's bits. Only what protobuf
/// doesn't store as an array is copied.
Literal literal_in_field(std::shared_ptr<const Storage> storage, const Message& message,
                         uint32_t field, DType dtype, const Extents& shape);

}  // namespace pippin::importer
