#pragma once

// One pool of threads for the whole process. Its workers spin briefly for work and then sleep. Many
// callers may use it at once, each getting whichever workers are idle, and it survives `fork`.

#include <atomic>
#include <cstdint>
#include <optional>

#include "base/memory.h"

namespace pippin {

inline constexpr int kMaxThreads = 256;

/// The least of the physical cores, the affinity mask and the cgroup's quota.
int default_thread_count();

/// One thread's way to take tasks. Each starts on its own consecutive run of them, which keeps
/// neighbouring work on one core, and then helps the others with theirs.
class Tasks {
 public:
  struct alignas(kCacheLine) Run {
    int64_t next;  // Accessed atomically.
    int64_t end;
  };

  Tasks(Run* runs, int threads, int thread) : runs_(runs), threads_(threads), thread_(thread) {}

  /// Which of the job's threads this is, from 0.
  int thread() const { return thread_; }

  std::optional<int64_t> next() {
    for (; finished_ < threads_; ++finished_) {
      Run& run = runs_[(thread_ + finished_) % threads_];
      const int64_t task = std::atomic_ref(run.next).fetch_add(1, std::memory_order_relaxed);
      if (task < run.end) return task;
    }
    return std::nullopt;
  }

 private:
  Run* runs_;
  int threads_;
  int thread_;
  int finished_ = 0;
};

void run_in_parallel(int threads, int64_t tasks, void (*body)(const void*, Tasks&),
                     const void* context);

/// Calls `body(Tasks&)` on up to `min(threads, tasks)` threads, this one among them, and waits.
/// Rethrows the first exception. Allocates only to start a worker.
template <class Body>
void parallel(int threads, int64_t tasks, const Body& body) {
  run_in_parallel(
      threads, tasks, [](const void* self, Tasks& own) { (*static_cast<const Body*>(self))(own); },
      &body);
}

/// Starts the workers that a job of `threads` threads would use.
void reserve_threads(int threads);

}  // namespace pippin
