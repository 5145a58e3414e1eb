#pragma once

// A run of cheap f32 arithmetic, as a program for a machine with one accumulator. That accumulator
// is several vectors wide and stays in registers, so an op costs a load at most, where a loop of
// its own costs two loads and a store. Each op still rounds once, to the same bits.

#include <cstddef>
#include <cstdint>

namespace pippin::cpu {

/// A block whose address is known only when the tile is.
struct Slot {
  int base = 0;        ///< Scratch is base 0. The space's accesses follow, and then the anchors.
  int64_t offset = 0;  ///< In bytes.
  int64_t pitch = 0;
  int64_t step = 0;

  friend bool operator==(const Slot&, const Slot&) = default;
};

struct Link {
  /// What becomes of the accumulator a, given the operand b.
  // clang-format off
  enum class Code : uint8_t {
    load, add, mul, a_minus_b, b_minus_a, a_over_b, b_over_a, min, max,
    neg, sqrt, square,
    store, stream, prefetch,
  };
  // clang-format on

  Code code;
  Slot operand;  ///< Its step is 1, or 0 for one that is read.
  /// Whether the operand lives only within the chain, and so is the same `kChainColumns` floats for
  /// every part of the tile.
  bool is_local = false;
};

/// Rows of a multiple of this many columns run at full speed on every instruction set.
inline constexpr int64_t kChainColumns = 128;

inline constexpr int64_t kMostLinks = 256;

struct ChainArgs {
  const Link* links;
  int64_t count;
  std::byte* const* bases;
  int64_t rows;
  int64_t columns;
};

}  // namespace pippin::cpu
