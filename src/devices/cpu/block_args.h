#pragma once

// Products of ggml's block types with rows that are rounded to bytes, and of its 16-bit floats
// with rows that are rounded to shorts.

#include "devices/cpu/dot_args.h"

namespace pippin::cpu {

/// Elements as 16-bit codes times a scale, which is a power of two. A last run may be shorter, by a
/// multiple of 32. In a row, a run is the scale as an f32 and then the codes. In a strip it is each
/// column's scale as a bf16, and then rows with a word of two codes for each column.
struct ShortRun {
  static constexpr int64_t kLength = 128;
  static constexpr int64_t kHeadBytes = 128;
  /// The codes' L2 norm, before they are rounded. So no sum of products of two runs reaches 2³¹.
  static constexpr float kMaxNorm = 46330;

  static constexpr int64_t count_in(int64_t elements) { return (elements + kLength - 1) / kLength; }
};

/// How a strip of blocks lies in memory. Its depth is cut into runs of 32, and each run has
///
///   - the scale of each group and column, and then likewise the minima, if there are any;
///   - `bits` rows with a word for each column. A byte of a word holds bits of every fourth code.
///
/// A weight is `(code - zero) · scale + minimum`. Scales and minima are 16-bit floats. If they are
/// nested, they are instead i8 multiples of two rows of f16 units, which precede every eighth run.
struct BlockFormat {
  static constexpr int64_t kColumns = 64;
  static constexpr int64_t kRun = 32;
  static constexpr int64_t kNestedRuns = 8;
  static constexpr int64_t kRowBytes = 4 * kColumns;

  /// Some bits of the codes. A step is four neighbouring codes. The rows of the two planes lie in
  /// the order in which steps first need them, which the hardware's prefetcher can follow.
  struct Plane {
    int width;
    int lowest_bit;
    int other_width;

    constexpr int row(int step) const {
      const int own = step * width / 8;
      const bool is_after_high = lowest_bit == 0 && other_width > 0;
      return own + own * other_width / width + (is_after_high ? 1 : 0);
    }
    constexpr int shift(int step) const { return step * width % 8; }
    constexpr uint32_t mask() const { return ((1U << width) - 1) * 0x0101'0101U; }
  };
  static constexpr Plane low_plane(int bits) {
    const int width = bits == 8 ? 8 : bits >= 4 ? 4 : 2;
    return {width, 0, bits - width};
  }
  static constexpr Plane high_plane(int bits) {
    const Plane low = low_plane(bits);
    return {low.other_width, low.width, low.width};
  }

  int bits;    ///< 2 to 6, or 8. Or 16 for `ShortRun`s, and then the rest does not apply.
  int zero;    ///< 128, if there are 8 bits or a table.
  int groups;  ///< In a run: 1 or 2.
  bool has_minima;
  bool is_nested;
  bool has_bf16_scales;
  bool has_table;     ///< Whether codes, of 4 bits, stand for its entries.
  uint8_t table[16];  // NOLINT(modernize-avoid-c-arrays): leaves keep clear of library code.

  constexpr int64_t unit_bytes() const { return is_nested ? (has_minima ? 4 : 2) * kColumns : 0; }
  /// Of one group's scales.
  constexpr int64_t factor_bytes() const { return (is_nested ? 1 : 2) * kColumns; }
  constexpr int64_t head_bytes() const { return (has_minima ? 2 : 1) * groups * factor_bytes(); }
  constexpr int64_t run_bytes() const { return head_bytes() + bits * kRowBytes; }

  constexpr bool has_shorts() const { return bits == 16; }
  constexpr int64_t strip_bytes(int64_t depth) const {
    if (has_shorts())
      return ShortRun::count_in(depth) * ShortRun::kHeadBytes + depth / 2 * kRowBytes;
    return depth / kRun * run_bytes() + depth / kRun / kNestedRuns * unit_bytes();
  }
};

/// 32 elements of a row, rounded for weights of some format.
struct RoundedRun {
  static constexpr int64_t kWords = 13;

  // NOLINTBEGIN(modernize-avoid-c-arrays)
  int8_t codes[BlockFormat::kRun];  ///< From -127 to 127.
  float scale;
  /// For each group, what makes up for the weights' zero, and what their minimum multiplies.
  int32_t starts[2];
  float totals[2];
  // NOLINTEND(modernize-avoid-c-arrays)
};
static_assert(sizeof(RoundedRun) == 4 * RoundedRun::kWords);

/// The size of a row, once it is rounded for weights of some format.
constexpr int64_t rounded_words(const BlockFormat& format, int64_t elements) {
  return format.has_shorts() ? ShortRun::count_in(elements) + elements / 2
                             : elements / BlockFormat::kRun * RoundedRun::kWords;
}

struct BlockLeaves {
  void (*round)(const BlockFormat& format, const float* row, int64_t elements, float* words);
  /// For all of a strip, and rounded rows. It writes all 64 columns, and neither
  /// accumulates nor finishes.
  void (*dot)(const BlockFormat& format, const DotArgs& args);
};

}  // namespace pippin::cpu
