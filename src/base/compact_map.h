#pragma once

#include <memory_resource>
#include <unordered_map>

namespace pippin {

/// A base, so that it is made before the map and outlives it.
struct CompactMapMemory {
  std::pmr::monotonic_buffer_resource memory;
};

/// A map that only grows, for use while a graph is built. On the heap, its entries would lie
/// between the nodes' parts, and be freed in a random order. Later graphs would be built in those
/// gaps, and walking a large one would miss every cache.
template <class Key, class Mapped>
class CompactMap : CompactMapMemory, public std::pmr::unordered_map<Key, Mapped> {
 public:
  CompactMap() : std::pmr::unordered_map<Key, Mapped>(&memory) {}
};

}  // namespace pippin
