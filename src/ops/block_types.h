#pragma once

// ggml's element types. A block type is described once, by where the bits of each of its numbers
// lie. Reading weights, decoding in a graph and quantising all follow from that.

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/dtype.h"

namespace pippin::ggml {

/// A few bits of each number in a list. They never cross from one byte into the next.
struct Plane {
  int width;
  /// For each number, where they start, in bits from the lowest of the block's first byte.
  std::vector<int> positions;
};

/// A list of numbers that each block holds.
struct Field {
  /// What a number's bits mean.
  enum class Reading : uint8_t {
    natural,
    negated,
    centred,  ///< Less half of its range.
    twos_complement,
    half,
    listed,  ///< An index into `levels`.
  };

  Reading reading;
  std::vector<Plane> planes;  ///< From the lowest bits up.
  std::vector<float> levels{};

  int64_t size() const { return std::ssize(planes[0].positions); }
  int bits() const;
  uint32_t bits_at(const uint8_t* block, int64_t index) const;
  float value_at(const uint8_t* block, int64_t index) const;
};

/// Each element is `code · scale + minimum`, where the last two are products of fields. A field
/// with fewer numbers than the block has elements shares each among a group of neighbours.
struct BlockLayout {
  Field codes;
  std::vector<Field> scale;
  std::vector<Field> minimum{};  ///< Empty for none.

  /// How many different scales a block has.
  int64_t groups() const { return scale.back().size(); }
  float scale_at(const uint8_t* block, int64_t group) const;
  float minimum_at(const uint8_t* block, int64_t group) const;
  float element_at(const uint8_t* block, int64_t index) const;
};

struct ElementType {
  /// Takes ggml's name, such as "q4_K". Throws if there is no such type.
  static const ElementType& named(std::string_view name);

  std::string_view name;
  DType stored;  ///< u8 for a block type.
  int64_t block_size = 1;
  int64_t block_bytes = size_of(stored);
  /// Absent for a plain type, and for the block types that Pippin knows only by their size.
  std::optional<BlockLayout> known_layout{};

  bool has_blocks() const { return block_size > 1; }
  /// Throws if it is absent.
  const BlockLayout& layout() const;
};

std::span<const ElementType> all_types();

}  // namespace pippin::ggml
