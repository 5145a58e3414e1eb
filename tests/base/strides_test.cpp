#include "base/strides.h"

#include <gtest/gtest.h>

#include "support/random.h"

namespace pippin::test {
namespace {

std::vector<int64_t> offsets_of(const Extents& shape, const Extents& strides) {
  std::vector<int64_t> offsets;
  for_each_index(shape,
                 [&](const Extents& index) { offsets.push_back(offset_of(index, strides)); });
  return offsets;
}

/// Deals some primes out among a few axes.
Extents shape_from(Random& random, const std::vector<int64_t>& primes) {
  Extents shape = Extents::filled(random.between(1, 4), 1);
  for (const int64_t prime : primes) shape[random.below(shape.size())] *= prime;
  return shape;
}

Extents any_strides(Random& random, const Extents& shape) {
  Extents strides = dense_strides(
      shape, random.one_in(4) ? random.permutation(shape.size()) : all_axes(shape.size()));
  const int64_t common = random.pick({1, 1, 2, -1, 0});
  for (int64_t& stride : strides) stride *= common * (random.one_in(6) ? random.between(-1, 2) : 1);
  return strides;
}

TEST(Strides, AReshapeIsAViewExactlyWhenStridesExistForIt) {
  Random random(1);
  for (int trial = 0; trial < 10'000; ++trial) {
    std::vector<int64_t> primes(random.between(1, 4));
    for (int64_t& prime : primes) prime = random.pick({2, 2, 3});
    const Extents shape = shape_from(random, primes);
    const Extents to = shape_from(random, primes);
    const Extents strides = any_strides(random, shape);
    const std::vector<int64_t> offsets = offsets_of(shape, strides);

    // The only candidate for an axis's stride is the offset of one step along it.
    Extents candidate = dense_strides(to);
    for (size_t axis = 0; axis < to.size(); ++axis) {
      candidate[axis] = to[axis] > 1 ? offsets[candidate[axis]] : 0;
    }
    const auto found = reshaped_strides(shape, strides, to);
    ASSERT_EQ(found.has_value(), offsets_of(to, candidate) == offsets)
        << text("{} by {} to {}", shape, strides, to);
    ASSERT_EQ(offsets_of(to, found.value_or(candidate)) == offsets, found.has_value());
  }
}

TEST(Strides, ReachIsFromTheLowestOffsetToPastTheHighest) {
  Random random(2);
  for (int trial = 0; trial < 1000; ++trial) {
    const Extents shape = shape_from(random, {2, 3, 2});
    const Extents strides = any_strides(random, shape);
    const std::vector<int64_t> offsets = offsets_of(shape, strides);
    ASSERT_EQ(reach(shape, strides).begin, *std::min_element(offsets.begin(), offsets.end()));
    ASSERT_EQ(reach(shape, strides).end, *std::max_element(offsets.begin(), offsets.end()) + 1);
  }
}

TEST(Strides, AbsurdShapesAreRefusedEvenIfEmpty) {
  constexpr int64_t kLarge = int64_t{1} << 32;
  EXPECT_EQ(element_count(Extents{kLarge, 0}), 0);
  EXPECT_THROW(element_count(Extents{kLarge, kLarge}), Error);
  EXPECT_THROW(element_count(Extents{kLarge, 0, kLarge}), Error);
  EXPECT_THROW(element_count(Extents{-1, -1}), Error);
  EXPECT_THROW(Extents::filled(kMaxRank + 1, 1), Error);
}

}  // namespace
}  // namespace pippin::test
