#pragma once

#include <bit>
#include <vector>

#include "ops/dequantize.h"

namespace pippin {

/// Finds a sparse tensor's codes from their places in its mask.
class RankedBits {
 public:
  explicit RankedBits(const BitStream& mask) : mask_(mask), ranks_{0} {
    for (int64_t first = 0; first < mask.size(); first += 32)
      ranks_.push_back(ranks_.back() + std::popcount(mask.read(first, 32)));
  }

  /// How many of the bits before `place` are set.
  int64_t rank(int64_t place) const {
    return ranks_[place / 32] +
           std::popcount(mask_.read(place / 32 * 32, static_cast<int>(place % 32)));
  }
  int64_t ones() const { return ranks_.back(); }

 private:
  BitStream mask_;
  std::vector<int64_t> ranks_;
};

}  // namespace pippin
