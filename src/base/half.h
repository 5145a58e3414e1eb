#pragma once

// The two 16-bit floats. They are storage types: arithmetic happens in f32.

#include <bit>
#include <cstdint>

namespace pippin {

/// Narrows so that a second rounding, to 22 bits or fewer, equals one direct rounding from `value`.
float round_to_odd(double value);

/// IEEE binary16. Conversions round to nearest, ties to even.
struct Half {
  uint16_t bits;

  Half() = default;
  explicit Half(float value);
  explicit Half(double value) : Half(round_to_odd(value)) {}
  explicit operator float() const;
};

/// The upper half of an f32. Conversions round to nearest, ties to even.
struct BFloat16 {
  uint16_t bits;

  BFloat16() = default;
  explicit BFloat16(float value);
  explicit BFloat16(double value) : BFloat16(round_to_odd(value)) {}
  explicit operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }
};

}  // namespace pippin
