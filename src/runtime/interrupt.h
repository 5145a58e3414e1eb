#pragma once

// How a run is ended from outside: by a `CancelScope`, or by a front end's own signals.

#include <string_view>

#include "base/error.h"
#include "pippin/cancel.h"

namespace pippin {

/// While this lives, a long run on this thread calls `poll` about 10 times a second. To end the
/// run, it throws.
class InterruptScope {
 public:
  explicit InterruptScope(void (*poll)());
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;
  ~InterruptScope();

 private:
  void (*outer_)();
};

/// The deadline for any number of seconds from now, infinity included.
CancelScope::Clock::time_point deadline_after(double seconds);

/// For a run to call before each step, and on each turn of a loop.
void check_interrupt();

/// What `check_interrupt` throws for a `CancelScope`. It is no `Error`, so that it passes the
/// handlers that put an op's name on one.
struct Interruption {
  std::string_view reason;
};

/// As `within`, for the whole of a run: an `Interruption` leaves it as `Cancelled`.
template <class Body>
void within_run(std::string_view model, const Body& body) {
  try {
    within(model, body);
  } catch (const Interruption& interruption) {
    throw Cancelled(text("{}{}{}", model, model.empty() ? "" : ": ", interruption.reason));
  }
}

}  // namespace pippin
