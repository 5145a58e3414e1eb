#include "runtime/arena.h"

#include <algorithm>
#include <numeric>

#include "base/arithmetic.h"
#include "base/memory.h"

namespace pippin {

// The largest buffers go first, each into the lowest gap that is free for its whole lifetime. Low
// offsets are thus reused the most, and tend to be in cache.
ArenaPlan plan_arena(std::span<const Lifetime> buffers) {
  std::vector<size_t> order(buffers.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](size_t a, size_t b) { return buffers[a].bytes > buffers[b].bytes; });

  struct Placed {
    Range bytes;
    int first;
    int last;
  };
  std::vector<Placed> placed;  // By offset.
  ArenaPlan plan{std::vector<int64_t>(buffers.size())};
  for (const size_t index : order) {
    const Lifetime& buffer = buffers[index];
    const int64_t size = round_up(buffer.bytes, kCacheLine);
    Range bytes{0, size};
    for (const Placed& other : placed) {
      if (other.bytes.begin >= bytes.end) break;
      const bool coexist = other.first <= buffer.last && buffer.first <= other.last;
      if (coexist && other.bytes.end > bytes.begin) {
        bytes = {other.bytes.end, checked_add(other.bytes.end, size)};
      }
    }
    const auto is_above = [](int64_t offset, const Placed& other) {
      return offset < other.bytes.begin;
    };
    placed.insert(std::upper_bound(placed.begin(), placed.end(), bytes.begin, is_above),
                  {bytes, buffer.first, buffer.last});
    plan.offsets[index] = bytes.begin;
    plan.bytes = std::max(plan.bytes, bytes.end);
  }
  return plan;
}

}  // namespace pippin
