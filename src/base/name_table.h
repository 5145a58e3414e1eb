#pragma once

#include <cstdint>
#include <deque>
#include <memory_resource>
#include <string_view>
#include <utility>
#include <vector>

namespace pippin {

/// A map from text, for the many values of a graph that is being built.
///
/// A lookup reads one compact index, which stays in cache. The entries have memory of their own: on
/// the heap they would lie between the nodes' parts, and later graphs would be built in the gaps.
template <class Mapped>
class NameTable {
 public:
  /// Null if there is none.
  Mapped* find(std::string_view name) {
    const Slot& slot = slot_for(name, hash_of(name));
    return slot.number == 0 ? nullptr : &entries_[slot.number - 1].second;
  }
  const Mapped* find(std::string_view name) const {
    return const_cast<NameTable*>(this)->find(name);
  }

  /// Returns what the name now stands for, and whether it is new.
  std::pair<Mapped&, bool> add(std::string_view name, Mapped mapped) {
    if (2 * entries_.size() >= slots_.size()) grow();
    const uint32_t hash = hash_of(name);
    Slot& slot = slot_for(name, hash);
    if (slot.number != 0) return {entries_[slot.number - 1].second, false};
    auto* copy = static_cast<char*>(memory_.allocate(name.size() + 1, 1));
    entries_.emplace_back(std::string_view(copy, name.copy(copy, name.size())), std::move(mapped));
    slot = {hash, static_cast<uint32_t>(entries_.size())};
    return {entries_.back().second, true};
  }

  void remove(std::string_view name) {
    const Slot& slot = slot_for(name, hash_of(name));
    if (slot.number != 0) entries_[slot.number - 1].first = kRemoved;
  }
  void clear() {
    entries_.clear();
    slots_.assign(kFewestSlots, {});
  }

 private:
  static constexpr size_t kFewestSlots = 16;
  /// Names are UTF-8. A removed one keeps its slot, so that those after it are still found.
  static constexpr std::string_view kRemoved = "\xff";

  struct Slot {
    uint32_t hash;
    uint32_t number;  // Of its entry, from 1, or 0 if it is free.
  };

  static uint32_t hash_of(std::string_view name) {
    return static_cast<uint32_t>(std::hash<std::string_view>()(name));
  }

  /// The name's own, or else the free one that it would take.
  Slot& slot_for(std::string_view name, uint32_t hash) {
    for (size_t at = hash;; ++at) {
      Slot& slot = slots_[at & (slots_.size() - 1)];
      if (slot.number == 0 || (slot.hash == hash && entries_[slot.number - 1].first == name))
        return slot;
    }
  }

  void grow() {
    for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(2 * slots_.size()))) {
      if (slot.number == 0) continue;
      size_t at = slot.hash;
      while (slots_[at & (slots_.size() - 1)].number != 0) ++at;
      slots_[at & (slots_.size() - 1)] = slot;
    }
  }

  std::pmr::monotonic_buffer_resource memory_;
  std::pmr::deque<std::pair<std::string_view, Mapped>> entries_{&memory_};
  std::vector<Slot> slots_{kFewestSlots};  // A power of two, at most half of them taken.
};

}  // namespace pippin
