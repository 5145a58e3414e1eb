#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <span>
#include <utility>
#include <vector>

#include "runtime/arena.h"
#include "runtime/schedule.h"

namespace pippin {

class Binder;

/// While it lives, learns what this thread's runs take for their arenas and scratch.
class MemoryWatch {
 public:
  MemoryWatch() : outer_(std::exchange(current_, this)) {}
  MemoryWatch(const MemoryWatch&) = delete;
  MemoryWatch& operator=(const MemoryWatch&) = delete;
  ~MemoryWatch() { current_ = outer_; }

  int64_t most_bytes() const { return most_bytes_; }
  /// How much of the arena holds values during a step, as its kernel was last bound meanwhile.
  int64_t live_bytes(const Step& step) const {
    const auto found = live_bytes_.find(step.origins);
    return found == live_bytes_.end() ? 0 : found->second;
  }

  static void note(int64_t bytes) {
    if (current_) current_->most_bytes_ = std::max(current_->most_bytes_, bytes);
  }

  /// A binder tells of each kernel, by what its steps will point to, and then of its buffers.
  static void note_kernel(const Binder& binder, int kernel, const Origins* origins) {
    if (!current_) return;
    std::vector<const Origins*>& kernels = current_->kernels_[&binder];
    kernels.resize(kernel);
    kernels.push_back(origins);
  }

  static void note_buffers(const Binder& binder, std::span<const Lifetime> buffers) {
    if (!current_) return;
    const std::vector<const Origins*> kernels = std::move(current_->kernels_[&binder]);
    std::vector<int64_t> changes(kernels.size() + 1);
    for (const Lifetime& buffer : buffers) {
      changes[buffer.first] += buffer.bytes;
      changes[buffer.last + 1] -= buffer.bytes;
    }
    int64_t bytes = 0;
    for (size_t k = 0; k < kernels.size(); ++k)
      current_->live_bytes_[kernels[k]] = bytes += changes[k];
  }

 private:
  static inline thread_local MemoryWatch* current_ = nullptr;

  MemoryWatch* outer_;
  int64_t most_bytes_ = 0;
  std::map<const Binder*, std::vector<const Origins*>> kernels_;  // A GPU binds trials meanwhile.
  std::map<const Origins*, int64_t> live_bytes_;
};

}  // namespace pippin
