#include "base/thread_pool.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <exception>

#include "base/arithmetic.h"

namespace pippin {
namespace {

/// Long enough to bridge a serial step between two parallel ones, since waking takes about 50 µs.
constexpr std::chrono::microseconds kSpinTime{200};

struct Job {
  void (*body)(const void*, Tasks&);
  const void* context;
  int threads;
  std::atomic_flag failed{};
  std::exception_ptr error{};
  std::array<Tasks::Run, kMaxThreads> runs;

  void work(int thread) noexcept {
    try {
      Tasks tasks(runs.data(), threads, thread);
      body(context, tasks);
    } catch (...) {
      if (!failed.test_and_set()) error = std::current_exception();
    }
  }
};

/// A caller moves a worker from idle to reserved to offered, and at the end back to idle. The
/// worker moves itself from offered to working to done.
enum class State : int { idle, reserved, offered, working, done };

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// Linux may wake a thread on its waker's core while others idle, above all in a virtual machine,
/// and leave the two to take turns there for many milliseconds.
void leave_core(int core) {
  cpu_set_t allowed;
  if (core < 0 || sched_getcpu() != core || sched_getaffinity(0, sizeof(allowed), &allowed) != 0)
    return;
  cpu_set_t others = allowed;
  CPU_CLR(core, &others);
  if (sched_setaffinity(0, sizeof(others), &others) == 0)
    sched_setaffinity(0, sizeof(allowed), &allowed);
}

struct alignas(kCacheLine) Worker {
  std::atomic<State> state = State::idle;
  Job* job = nullptr;
  int thread = 0;
  std::atomic<int> caller_core = -1;
  std::atomic<bool> is_asleep = false;

  bool change(State from, State to) { return state.compare_exchange_strong(from, to); }

  /// Returns whether the state changed in time.
  bool spin_while(State seen) const {
    const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
    while (state == seen && std::chrono::steady_clock::now() < deadline) relax();
    return state != seen;
  }

  bool offer(Job& offered, int as_thread) {
    if (!change(State::idle, State::reserved)) return false;
    job = &offered;
    thread = as_thread;
    caller_core.store(sched_getcpu(), std::memory_order_relaxed);
    const bool was_asleep = is_asleep.exchange(false, std::memory_order_relaxed);
    state = State::offered;
    state.notify_all();
    if (was_asleep) sched_yield();  // If it woke on this core, it needs a moment there to leave.
    return true;
  }

  /// A worker that has not woken yet is not waited for: its tasks were taken by the others.
  void dismiss() {
    if (change(State::offered, State::idle)) return;
    if (!spin_while(State::working)) state.wait(State::working);
    state = State::idle;
  }

  [[noreturn]] void serve() {
    for (;;) {
      const State seen = state;
      if (seen == State::offered && change(State::offered, State::working)) {
        job->work(thread);
        state = State::done;
        state.notify_all();
      } else if (seen != State::offered && !spin_while(seen)) {
        is_asleep.store(true, std::memory_order_relaxed);
        state.wait(seen);
        leave_core(caller_core.load(std::memory_order_relaxed));
      }
    }
  }
};

struct Pool {
  std::array<Worker, kMaxThreads - 1> workers;
  std::atomic<int> started = 0;
};

// Never destroyed, since its threads run until the process ends.
constinit Pool pool;

/// A child has none of its parent's threads.
void forget_workers() {
  for (Worker& worker : pool.workers) worker.state = State::idle;
  pool.started = 0;
}

[[maybe_unused]] const int kIsPoolRegistered = pthread_atfork(nullptr, nullptr, forget_workers);

/// If the system refuses a thread, offers to that worker are never taken up, which is harmless.
void start(Worker& worker) {
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);  // Signals belong to the application's own threads.
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  pthread_t thread{};
  const auto serve = [](void* self) -> void* { static_cast<Worker*>(self)->serve(); };
  if (pthread_create(&thread, nullptr, serve, &worker) == 0) {
    pthread_setname_np(thread, "pippin");
    pthread_detach(thread);
  }
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
}

}  // namespace

void reserve_threads(int threads) {
  for (int started = pool.started; started < threads - 1; started = pool.started) {
    if (pool.started.compare_exchange_strong(started, started + 1)) start(pool.workers[started]);
  }
}

void run_in_parallel(int threads, int64_t tasks, void (*body)(const void*, Tasks&),
                     const void* context) {
  if (tasks == 0) return;
  Job job;  // Not zeroed: it is large, and only the runs in use are read.
  job.body = body;
  job.context = context;
  job.threads = static_cast<int>(std::min<int64_t>(threads, tasks));
  for (int thread = 0; thread < job.threads; ++thread) {
    const Range run = even_part(tasks, job.threads, thread);
    job.runs[thread] = {run.begin, run.end};
  }

  reserve_threads(job.threads);
  std::array<Worker*, kMaxThreads> helpers;
  int count = 0;
  for (int i = 0; i < pool.started && count + 1 < job.threads; ++i) {
    if (pool.workers[i].offer(job, count + 1)) helpers[count++] = &pool.workers[i];
  }
  job.work(0);
  for (int i = 0; i < count; ++i) helpers[i]->dismiss();
  if (job.error) std::rethrow_exception(job.error);
}

}  // namespace pippin
