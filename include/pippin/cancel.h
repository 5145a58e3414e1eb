#pragma once

#include <chrono>
#include <stop_token>

#include "pippin/error.h"
#include "pippin/export.h"

namespace pippin {

/// What a run throws when a `CancelScope` ends it. The model can be run again, but the outputs and
/// the state of that run may be partly written.
class PIPPIN_API Cancelled : public Error {
 public:
  using Error::Error;
};

/// While this lives, a run on this thread ends with `Cancelled` once the token is asked to stop or
/// the deadline has passed. A run looks before each of its kernels, and on each turn of a loop.
/// Scopes nest, and each one counts.
class PIPPIN_API CancelScope {
 public:
  using Clock = std::chrono::steady_clock;

  explicit CancelScope(std::stop_token token,
                       Clock::time_point deadline = Clock::time_point::max());
  explicit CancelScope(Clock::time_point deadline) : CancelScope({}, deadline) {}
  CancelScope(const CancelScope&) = delete;
  CancelScope& operator=(const CancelScope&) = delete;
  ~CancelScope();

 private:
  friend void check_interrupt();

  std::stop_token token_;
  Clock::time_point deadline_;
  const CancelScope* outer_;
};

}  // namespace pippin
