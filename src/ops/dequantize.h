#pragma once

// Compressed tensors: quantised, palettised, sparse, or any mixture of the three.

#include "ir/graph.h"

namespace pippin {

/// What a compressed tensor is made of. Each element is zero if the mask leaves it out, and
/// otherwise `(table[code] - offset) * scale`, less the steps whose parts are absent.
///
/// A table, a scale or an offset has a leading axis for each of the result's, which it cuts into
/// that many equal blocks.
template <class T>
struct CompressedParts {
  /// In row-major order. i8 and u8 are a stream of integers of up to 8 bits, lowest bit first.
  T codes;
  /// A stream of one bit for each place that a code could have. Only the set ones do.
  std::optional<T> mask{};
  /// [blocks..., 2^bits, vector]: a code stands for `vector` elements along the vector axis.
  std::optional<T> table{};
  std::optional<T> scale{};
  std::optional<T> offset{};  ///< Only beside a scale, whose shape it has.
};

/// Expands a compressed tensor, to the type of its scale, or else of its table, or else of its
/// codes. It computes in f32, but subtracts an f16 offset in f16 if the result is f16 too.
struct Dequantize {
  static constexpr std::string_view kName = "dequantize";
  static constexpr Arity kArity{1, 5};

  Extents shape;
  int bits = 8;  ///< Of each code.
  int vector_axis = 0;
  bool has_mask = false;
  bool has_table = false;
  bool has_scale = false;
  bool has_offset = false;

  Attributes attributes() {
    return {{"shape", &shape},      {"bits", &bits},       {"vector_axis", &vector_axis},
            {"mask", &has_mask},    {"table", &has_table}, {"scale", &has_scale},
            {"offset", &has_offset}};
  }
  Type infer(const Typing& in) const;
  void evaluate(const Evaluation& e) const;

  /// Names the operands, or whatever else is listed in their order.
  template <class List>
  auto parts(const List& operands) const {
    CompressedParts<std::remove_cvref_t<decltype(operands[0])>> named{operands[0]};
    size_t next = 1;
    if (has_mask) named.mask = operands[next++];
    if (has_table) named.table = operands[next++];
    if (has_scale) named.scale = operands[next++];
    if (has_offset) named.offset = operands[next++];
    return named;
  }

  /// Which block of a table or a scale holds the element at `index`, in row-major order.
  int64_t block_of(const Extents& index, const Extents& parameter_shape) const;
};

/// A `Dequantize` taken apart, to be inspected or added to.
struct Compressed : CompressedParts<Value> {
  /// The parts of a `Dequantize`. Any other value is its own codes, and must have a fixed shape.
  static Compressed of(Value value);

  Extents shape;
  int bits = 8;
  int vector_axis = 0;
};

Value dequantize(const Compressed& tensor);

/// NumPy's `extract`: the elements at which a mask of the same shape is not zero, in row-major
/// order. It is an error if there are not `count` of them.
struct Extract {
  static constexpr std::string_view kName = "extract";
  static constexpr Arity kArity{2};

  int64_t count = 0;

  Attributes attributes() { return {{"count", &count}}; }
  Type infer(const Typing& in) const;
  void evaluate(const Evaluation& e) const;
};

/// The bytes of a dense tensor, read as bits from the lowest of the first byte on.
class BitStream {
 public:
  explicit BitStream(const TensorView& dense)
      : data_(static_cast<const std::byte*>(dense.data)),
        bytes_(dense.element_count() * size_of(dense.dtype)) {}

  int64_t size() const { return 8 * bytes_; }

  /// Up to 32 bits, of which the first must lie within the stream.
  uint32_t read(int64_t first, int count) const {
    uint64_t word = 0;
    if (const int64_t byte = first >> 3; byte + 8 <= bytes_) {
      std::memcpy(&word, data_ + byte, 8);
    } else {
      std::memcpy(&word, data_ + byte, bytes_ - byte);
    }
    return static_cast<uint32_t>((word >> (first & 7)) & ((uint64_t{1} << count) - 1));
  }

  /// How many of the first `count` bits are set.
  int64_t ones(int64_t count) const;

 private:
  const std::byte* data_;
  int64_t bytes_;
};

/// Throws unless `codes` has room for the `count` that a mask asks for.
void check_code_count(const BitStream& codes, int bits, int64_t count);

}  // namespace pippin
