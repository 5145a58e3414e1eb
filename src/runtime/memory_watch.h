#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

namespace pippin {

/// While it lives, learns the most that any of this thread's runs takes for its arena and scratch.
class MemoryWatch {
 public:
  MemoryWatch() : outer_(std::exchange(current_, this)) {}
  MemoryWatch(const MemoryWatch&) = delete;
  MemoryWatch& operator=(const MemoryWatch&) = delete;
  ~MemoryWatch() { current_ = outer_; }

  int64_t most_bytes() const { return most_bytes_; }

  static void note(int64_t bytes) {
    if (current_) current_->most_bytes_ = std::max(current_->most_bytes_, bytes);
  }

 private:
  static inline thread_local MemoryWatch* current_ = nullptr;

  MemoryWatch* outer_;
  int64_t most_bytes_ = 0;
};

}  // namespace pippin
