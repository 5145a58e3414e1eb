#pragma once

#include "base/memory.h"
#include "devices/cpu/leaves.h"

namespace pippin::cpu {

/// Builds the list that `DotArgs::wanted_lines` takes. What doesn't fit is left out.
class WantedLines {
 public:
  /// Entries in a list, its terminator included: 128 KB of lines, which L2 can spare.
  static constexpr int64_t kCapacity = 2048;

  explicit WantedLines(const void** list) : list_(list), next_(list) { list_[0] = nullptr; }

  /// Adds `rows` runs of `bytes`, which lie `stride` bytes apart.
  void add(const void* first, int64_t stride, int64_t rows, int64_t bytes) {
    const auto* start = static_cast<const std::byte*>(first);
    const int64_t lead = static_cast<int64_t>(reinterpret_cast<uintptr_t>(start) % kCacheLine);
    const int64_t lines = ceil_div(lead + bytes, kCacheLine);
    const void** next = next_;
    for (; rows > 0 && next + lines < list_ + kCapacity; --rows, start += stride) {
      for (int64_t line = 0; line < lines; ++line) *next++ = start + line * kCacheLine;
    }
    *(next_ = next) = nullptr;
  }

  const void* const* list() const { return list_; }

 private:
  const void** list_;
  const void** next_;
};

}  // namespace pippin::cpu
