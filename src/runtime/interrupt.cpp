#include "runtime/interrupt.h"

#include <algorithm>
#include <utility>

namespace pippin {
namespace {

using Clock = CancelScope::Clock;

/// A poll may have to wait for a lock: for Python's, 5 ms.
constexpr std::chrono::milliseconds kInterval{100};

struct Watch {
  const CancelScope* scope = nullptr;  // The innermost.
  void (*poll)() = nullptr;
  Clock::time_point next_poll{};
};

constinit thread_local Watch watch;

}  // namespace

CancelScope::CancelScope(std::stop_token token, Clock::time_point deadline)
    : token_(std::move(token)), deadline_(deadline), outer_(std::exchange(watch.scope, this)) {}

CancelScope::~CancelScope() { watch.scope = outer_; }

InterruptScope::InterruptScope(void (*poll)()) : outer_(std::exchange(watch.poll, poll)) {
  watch.next_poll = Clock::now() + kInterval;
}

InterruptScope::~InterruptScope() { watch.poll = outer_; }

Clock::time_point deadline_after(double seconds) {
  constexpr double kLongest = 1e9;  // The clock's range is about ten times this.
  const std::chrono::duration<double> left(std::clamp(seconds, 0.0, kLongest));
  return Clock::now() + std::chrono::duration_cast<Clock::duration>(left);
}

void check_interrupt() {
  Watch& own = watch;
  if (!own.scope && !own.poll) return;
  const Clock::time_point now = Clock::now();
  for (const CancelScope* scope = own.scope; scope; scope = scope->outer_) {
    if (scope->token_.stop_requested()) throw Interruption{"the run was cancelled"};
    if (now >= scope->deadline_) throw Interruption{"the run did not finish by its deadline"};
  }
  if (!own.poll || now < own.next_poll) return;
  own.poll();
  own.next_poll = Clock::now() + kInterval;
}

}  // namespace pippin
