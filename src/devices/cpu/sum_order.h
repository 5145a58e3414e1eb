#pragma once

// The order of a sum of f32, which is the same along rows and down columns. The elements are dealt
// out in turn to some chains, whose second half is then added to the first until one is left. So
// that the error doesn't grow with the length, a long sum is cut into pieces, which add up in
// double.

#include <cstdint>

namespace pippin::cpu {

inline constexpr int64_t kLongestChain = 64;

constexpr int64_t sum_chains(int64_t lanes) { return 4 * lanes; }

}  // namespace pippin::cpu
