#include "base/half.h"

#include <cmath>

namespace pippin {
namespace {

constexpr uint32_t kSign = 0x8000'0000;
constexpr uint32_t kInfinity = 0x7f80'0000;
constexpr uint32_t kRebias = (127 - 15) << 23;

/// Drops the lowest `shift` bits, rounding to nearest, ties to even.
uint32_t shift_to_nearest(uint32_t bits, int shift) {
  return (bits + (1U << (shift - 1)) - 1 + ((bits >> shift) & 1)) >> shift;
}

uint32_t half_magnitude(float magnitude) {
  if (std::isnan(magnitude)) return 0x7e00;
  if (magnitude >= 65520.0F) return 0x7c00;
  if (magnitude < 0x1p-14F) return static_cast<uint32_t>(std::nearbyint(magnitude * 0x1p24F));
  return shift_to_nearest(std::bit_cast<uint32_t>(magnitude) - kRebias, 13);
}

}  // namespace

float round_to_odd(double value) {
  const auto nearest = static_cast<float>(value);
  if (std::isnan(value) || static_cast<double>(nearest) == value) return nearest;
  const uint32_t overshoot = std::abs(static_cast<double>(nearest)) > std::abs(value) ? 1 : 0;
  return std::bit_cast<float>((std::bit_cast<uint32_t>(nearest) - overshoot) | 1);
}

Half::Half(float value)
    : bits(static_cast<uint16_t>(((std::bit_cast<uint32_t>(value) & kSign) >> 16) |
                                 half_magnitude(std::abs(value)))) {}

Half::operator float() const {
  const uint32_t magnitude = bits & 0x7fffU;
  uint32_t wide = (magnitude << 13) + kRebias;
  if (magnitude >= 0x7c00) wide |= kInfinity;
  if (magnitude < 0x0400) wide = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  return std::bit_cast<float>(wide | ((uint32_t{bits} << 16) & kSign));
}

BFloat16::BFloat16(float value) {
  const auto wide = std::bit_cast<uint32_t>(value);
  bits =
      static_cast<uint16_t>(std::isnan(value) ? (wide >> 16) | 0x40 : shift_to_nearest(wide, 16));
}

}  // namespace pippin
