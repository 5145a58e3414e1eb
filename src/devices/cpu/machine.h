#pragma once

#include <algorithm>

#include "base/thread_pool.h"
#include "devices/cpu/cpu_device.h"
#include "devices/cpu/kernel_set.h"

namespace pippin::cpu {

/// Enough tasks that one thread can make up for another's bad luck.
inline constexpr int64_t kTasksForEachThread = 4;

/// What the CPU has to work with, and what the user asks of it.
struct Machine {
  const KernelSet& kernels;
  int threads;
  CpuOptions options{};
  Precision precision{};

  /// Makes a step that calls `body(frame, tasks, scratch)` on each thread, with `scratch_bytes` of
  /// its own. `work`, in cycles, tells whether a second thread is worth waking.
  template <class Body>
  Step step(std::string_view name, int64_t tasks, int64_t work, int64_t scratch_bytes,
            Body body) const {
    constexpr int64_t kCyclesForEachThread = 8192;
    const int used = static_cast<int>(
        std::clamp<int64_t>(std::min(tasks, work / kCyclesForEachThread), 1, threads));
    const int64_t share = round_up(scratch_bytes, kCacheLine);
    auto run = [=, body = std::move(body)](const Frame& frame) {
      parallel(used, tasks,
               [&](Tasks& own) { body(frame, own, frame.scratch + own.thread() * share); });
    };
    return {name, std::move(run), checked_mul(share, used)};
  }
};

}  // namespace pippin::cpu
