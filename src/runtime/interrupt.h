#pragma once

namespace pippin {

/// While this lives, a model's own loop on this thread calls `poll` about 20 times a second. To
/// end the run, it throws.
class InterruptScope {
 public:
  explicit InterruptScope(void (*poll)());
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;
  ~InterruptScope();

 private:
  void (*outer_)();
};

/// For a loop to call on each turn.
void check_interrupt();

}  // namespace pippin
