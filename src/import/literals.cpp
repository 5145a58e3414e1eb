#include "import/literals.h"

#include <bit>

namespace pippin::importer {

static_assert(std::endian::native == std::endian::little, "constants are used as files hold them");

DType ElementType::dtype() const {
  check(supported.has_value(), "the element type {} is not supported", other_name);
  return *supported;
}

int64_t ElementType::byte_count(const Extents& shape) const {
  return ceil_div(element_count(shape) * (supported ? 8 * size_of(*supported) : other_bits), 8);
}

const ElementType& find_element_type(std::span<const ElementType> types, int64_t code) {
  for (const ElementType& type : types) {
    if (type.code == code) return type;
  }
  fail("the element type number {} is unknown", code);
}

Literal literal_at(std::shared_ptr<const Storage> storage, std::string_view bytes, DType dtype,
                   const Extents& shape) {
  const int64_t needed = element_count(shape) * size_of(dtype);
  if (std::ssize(bytes) != needed) {
    fail_damaged(text("{}{} takes {} bytes, but {} are given", dtype, shape, needed, bytes.size()));
  }
  return {std::move(storage), TensorView(bytes.data(), dtype, shape)};
}

Literal literal_at(std::shared_ptr<const Storage> storage, std::string_view bytes,
                   const ElementType& type, const Extents& shape) {
  if (!type.packed_in) return literal_at(std::move(storage), bytes, type.dtype(), shape);
  const int64_t needed = type.byte_count(shape);
  if (std::ssize(bytes) != needed) {
    fail_damaged(
        text("{}{} takes {} bytes, but {} are given", type.name(), shape, needed, bytes.size()));
  }
  return {std::move(storage), TensorView(bytes.data(), *type.packed_in, {needed})};
}

Literal literal_in_field(std::shared_ptr<const Storage> storage, const Message& message,
                         uint32_t field, DType dtype, const Extents& shape) {
  using enum Message::Encoding;
  const auto encoding = dtype == DType::f32 ? fixed32 : dtype == DType::f64 ? fixed64 : varint;
  if (const auto array = message.packed(field); array && encoding != varint) {
    return literal_at(std::move(storage), *array, dtype, shape);
  }
  const std::vector<int64_t> bits = message.numbers(field, encoding);
  if (std::ssize(bits) != element_count(shape)) {
    fail_damaged(text("{}{} takes {} elements, but {} are given", dtype, shape,
                      element_count(shape), bits.size()));
  }
  const Tensor tensor(dtype, shape);
  visit_width(dtype, [&]<class T>(T) {
    for (size_t i = 0; i < bits.size(); ++i) tensor.data<T>()[i] = static_cast<T>(bits[i]);
  });
  return Literal::of(tensor);
}

}  // namespace pippin::importer
