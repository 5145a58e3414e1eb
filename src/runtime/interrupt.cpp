#include "runtime/interrupt.h"

#include <chrono>
#include <utility>

namespace pippin {
namespace {

using Clock = std::chrono::steady_clock;

/// A poll may have to wait for a lock, such as Python's.
constexpr std::chrono::milliseconds kInterval{50};

thread_local void (*current_poll)() = nullptr;
thread_local Clock::time_point next_poll;

}  // namespace

InterruptScope::InterruptScope(void (*poll)()) : outer_(std::exchange(current_poll, poll)) {}
InterruptScope::~InterruptScope() { current_poll = outer_; }

void check_interrupt() {
  if (!current_poll || Clock::now() < next_poll) return;
  current_poll();
  next_poll = Clock::now() + kInterval;
}

}  // namespace pippin
