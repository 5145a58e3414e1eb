#pragma once

// Shared state that survives `fork`. The child has none of its parent's other threads, so it would
// wait for ever for a mutex that one of them held, or for a local static that one was initialising.

#include <sys/types.h>

#include <atomic>
#include <memory>
#include <mutex>

namespace pippin {

/// A fork waits until no other thread holds one of these, so the child finds it free and what it
/// guards whole. Hold it briefly, and never while waiting for another thread or for Python's lock.
class ForkSafeMutex {
 public:
  void lock();
  void unlock();

 private:
  std::mutex mutex_;
};

/// For work that a fork cannot wait for, such as opening a driver that has fork handlers of its
/// own. The child must do without what that work left half done.
class OrphanableMutex {
 public:
  /// Whether this process is the child of a fork that found it held. Then it must not be locked.
  bool is_orphaned() const;
  void lock();
  void unlock();

 private:
  std::atomic<pid_t> holder_ = 0;
};

/// A local static that nobody waits for: the result of the first call of this lambda, which is
/// never destroyed. Threads that race each call it, and all get what the first to finish made.
template <class Make>
auto& once(const Make& make) {
  using Made = decltype(make());
  static constinit std::atomic<Made*> kept = nullptr;
  Made* first = kept.load(std::memory_order_acquire);
  if (first) return *first;
  std::unique_ptr<Made> own(new Made(make()));
  return kept.compare_exchange_strong(first, own.get()) ? *own.release() : *first;
}

}  // namespace pippin
