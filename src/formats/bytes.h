#pragma once

// What the binary formats share: little-endian fields, and tensors that lie in a file.

#include <bit>
#include <memory>
#include <string>
#include <string_view>

#include "base/storage.h"
#include "base/strides.h"

namespace pippin {

static_assert(std::endian::native == std::endian::little);

/// Takes fields from the front of some bytes, and fails rather than pass their end.
class FieldReader {
 public:
  explicit FieldReader(std::string_view bytes, uint64_t offset = 0) : rest_(bytes) { take(offset); }

  std::string_view take(uint64_t count) {
    check(count <= rest_.size(), "is cut off or damaged: expected {} more bytes, but found {}",
          count, rest_.size());
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  template <class T>
  T read() {
    return load_unaligned<T>(take(sizeof(T)).data());
  }

  std::string_view rest() const { return rest_; }

 private:
  std::string_view rest_;
};

/// The fields one after another, each as wide as its type.
template <class... Fields>
std::string packed(Fields... fields) {
  std::string bytes;
  (bytes.append(reinterpret_cast<const char*>(&fields), sizeof(fields)), ...);
  return bytes;
}

/// Part of a `Storage`, which it keeps alive.
struct StoredBytes {
  std::shared_ptr<const Storage> storage;
  std::string_view chars;
};

/// The read-only tensor whose elements are exactly `bytes`. They are copied only if unaligned.
inline Tensor tensor_in(const StoredBytes& bytes, DType dtype, const Extents& shape) {
  const int64_t needed = element_count(shape) * size_of(dtype);
  const int64_t found = std::ssize(bytes.chars);
  check(found == needed, "is {}: {}{} takes {} bytes, but there are {}",
        found < needed ? "cut off" : "damaged", dtype, shape, needed, found);
  const Tensor tensor(dtype, shape, bytes.chars.data(), bytes.storage);
  const bool aligned = reinterpret_cast<uintptr_t>(tensor.data()) % size_of(dtype) == 0;
  return aligned ? tensor : Tensor::copy_of(tensor);
}

inline std::string_view chars_of(const Tensor& tensor) {
  return {tensor.data<const char>(), static_cast<size_t>(tensor.byte_count())};
}

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

}  // namespace pippin
