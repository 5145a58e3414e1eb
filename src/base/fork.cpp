#include "base/fork.h"

#include <pthread.h>
#include <unistd.h>

namespace pippin {
namespace {

// A thread counts itself among the holders and then looks for a fork. A fork counts itself and then
// looks for holders. So at least one of the two sees the other.
constinit std::atomic<int> holders = 0;
constinit std::atomic<int> forks = 0;
constinit thread_local int held_here = 0;

void nap() { usleep(50); }

void hold_off_forks() {
  if (held_here++ > 0) return;
  for (++holders; forks > 0; ++holders) {
    --holders;
    while (forks > 0) nap();
  }
}

void allow_forks() {
  if (--held_here == 0) --holders;
}

int holders_here() { return held_here > 0 ? 1 : 0; }

void before_fork() {
  ++forks;
  while (holders > holders_here()) nap();
}

void in_parent() { --forks; }

void in_child() {
  forks = 0;
  holders = holders_here();  // Another thread may have been about to step back.
}

[[maybe_unused]] const int kRegistered = pthread_atfork(before_fork, in_parent, in_child);

}  // namespace

void ForkSafeMutex::lock() {
  hold_off_forks();
  mutex_.lock();
}

void ForkSafeMutex::unlock() {
  mutex_.unlock();
  allow_forks();
}

bool OrphanableMutex::is_orphaned() const {
  const pid_t holder = holder_;
  return holder != 0 && holder != getpid();
}

void OrphanableMutex::lock() {
  for (pid_t seen = 0; !holder_.compare_exchange_strong(seen, getpid()); seen = 0) {
    holder_.wait(seen);
  }
}

void OrphanableMutex::unlock() {
  holder_ = 0;
  holder_.notify_all();
}

}  // namespace pippin
