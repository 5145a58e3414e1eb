#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace pippin {

/// A buffer that is needed from step `first` to step `last`, inclusive.
struct Lifetime {
  int64_t bytes;
  int first;
  int last;
};

struct ArenaPlan {
  std::vector<int64_t> offsets;
  int64_t bytes = 0;
};

/// Gives each buffer an offset on a cache line, such that buffers that are needed at the same time
/// don't overlap.
ArenaPlan plan_arena(std::span<const Lifetime> buffers);

}  // namespace pippin
