#include "base/half.h"

#include <gtest/gtest.h>

#include <cmath>

namespace pippin {
namespace {

/// The value of a positive pattern by the definition. That of infinity is the next power of two.
double value_of(int bits, int fraction_bits) {
  const int bias = (1 << (14 - fraction_bits)) - 1;
  const int exponent = bits >> fraction_bits;
  const int fraction = bits & ((1 << fraction_bits) - 1);
  return std::ldexp(fraction + (exponent > 0 ? 1 << fraction_bits : 0),
                    std::max(exponent, 1) - bias - fraction_bits);
}

template <class Narrow>
class NarrowFloat : public testing::Test {
 protected:
  static constexpr int kFractionBits = std::is_same_v<Narrow, Half> ? 10 : 7;
  static constexpr int kInfinity = 0x7fff >> kFractionBits << kFractionBits;

  static float widened(int bits) {
    return static_cast<float>(std::bit_cast<Narrow>(static_cast<uint16_t>(bits)));
  }

  template <class Wide>
  static void expect_nearest() {
    for (int below = 0; below < kInfinity; ++below) {
      const double low = value_of(below, kFractionBits);
      const auto tie = static_cast<Wide>((low + value_of(below + 1, kFractionBits)) / 2);
      const std::pair<Wide, int> cases[] = {{low, below},
                                            {std::nextafter(tie, Wide{0}), below},
                                            {tie, below + below % 2},
                                            {std::nextafter(tie, Wide{INFINITY}), below + 1}};
      for (const auto& [value, bits] : cases) {
        ASSERT_EQ(Narrow(value).bits, bits) << value;
        ASSERT_EQ(Narrow(-value).bits, bits | 0x8000) << -value;
      }
    }
    EXPECT_EQ(Narrow(std::numeric_limits<Wide>::max()).bits, kInfinity);
    EXPECT_EQ(Narrow(Wide{INFINITY}).bits, kInfinity);
    EXPECT_EQ(Narrow(std::numeric_limits<Wide>::denorm_min()).bits, 0);
  }
};

using NarrowTypes = testing::Types<Half, BFloat16>;
TYPED_TEST_SUITE(NarrowFloat, NarrowTypes);

TYPED_TEST(NarrowFloat, WidensEveryPatternExactly) {
  for (int bits = 0; bits < 0x8000; ++bits) {
    const float value = this->widened(bits);
    if (bits > this->kInfinity) {
      ASSERT_TRUE(std::isnan(value)) << bits;
      continue;
    }
    ASSERT_EQ(value, bits == this->kInfinity ? INFINITY : value_of(bits, this->kFractionBits));
    ASSERT_EQ(std::bit_cast<uint32_t>(this->widened(bits | 0x8000)),
              std::bit_cast<uint32_t>(-value));
  }
}

TYPED_TEST(NarrowFloat, RoundsAFloatToNearestAroundEveryTie) {
  this->template expect_nearest<float>();
}

TYPED_TEST(NarrowFloat, RoundsADoubleOnlyOnce) { this->template expect_nearest<double>(); }

TYPED_TEST(NarrowFloat, KeepsANaNWhateverItsPayload) {
  for (const uint32_t bits : {0x7f80'0001U, 0x7fc0'0000U, 0x7fff'ffffU, 0xffff'ffffU}) {
    EXPECT_TRUE(std::isnan(static_cast<float>(TypeParam(std::bit_cast<float>(bits))))) << bits;
  }
}

}  // namespace
}  // namespace pippin
