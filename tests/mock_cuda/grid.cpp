#include <ucontext.h>

#include <memory>
#include <vector>

#include "base/half.h"
#include "emulated_kernel.h"
#include "mock.h"

namespace {

constexpr unsigned kWarpSize = 32;
constexpr size_t kStackBytes = 256 << 10;

struct Fiber {
  ucontext_t context;
  std::unique_ptr<char[]> stack = std::make_unique_for_overwrite<char[]>(kStackBytes);
  bool is_done;
  unsigned long long offer;
};

/// A thread that has returned is not waited for.
struct Barrier {
  unsigned members = 0;
  unsigned waiting = 0;
  unsigned openings = 0;

  void open_if_full() {
    if (waiting < members) return;
    waiting = 0;
    ++openings;
  }
};

// The mock's lock lets one grid run at a time.
std::function<void()> thread_body;
EmulatedThread running;
ucontext_t scheduler;
std::vector<Fiber> fibers(1024);
Barrier block;
std::vector<Barrier> warps;
bool has_moved;

void wait_at(Barrier& barrier) {
  const unsigned opening = barrier.openings;
  ++barrier.waiting;
  barrier.open_if_full();
  while (barrier.openings == opening) swapcontext(&fibers[running.thread.x].context, &scheduler);
  has_moved = true;
}

unsigned long long shuffle(unsigned long long value, unsigned lane) {
  const unsigned warp = running.thread.x / kWarpSize;
  fibers[running.thread.x].offer = value;
  wait_at(warps[warp]);
  const unsigned long long taken = fibers[warp * kWarpSize + lane].offer;
  wait_at(warps[warp]);
  return taken;
}

float from_half(uint16_t bits) { return static_cast<float>(std::bit_cast<pippin::Half>(bits)); }
uint16_t to_half(float x) { return pippin::Half(x).bits; }

void run_thread() {
  thread_body();
  fibers[running.thread.x].is_done = has_moved = true;
  for (Barrier* barrier : {&block, &warps[running.thread.x / kWarpSize]}) {
    --barrier->members;
    barrier->open_if_full();
  }
}

void run_block(unsigned threads) {
  block = {threads};
  warps.assign((threads + kWarpSize - 1) / kWarpSize, {});
  for (unsigned thread = 0; thread < threads; ++thread) {
    Fiber& fiber = fibers[thread];
    ++warps[thread / kWarpSize].members;
    fiber.is_done = false;
    getcontext(&fiber.context);
    fiber.context.uc_stack = {.ss_sp = fiber.stack.get(), .ss_size = kStackBytes};
    fiber.context.uc_link = &scheduler;
    makecontext(&fiber.context, run_thread, 0);
  }
  for (int idle_rounds = 0; block.members > 0;) {
    has_moved = false;
    for (running.thread.x = 0; running.thread.x < threads; ++running.thread.x) {
      Fiber& fiber = fibers[running.thread.x];
      if (!fiber.is_done) swapcontext(&scheduler, &fiber.context);
    }
    idle_rounds = has_moved ? 0 : idle_rounds + 1;
    if (idle_rounds == 2) {
      mock::misuse("a kernel whose threads wait at different barriers");
      return;
    }
  }
}

}  // namespace

void run_grid(const EmulatedKernel& kernel, const void* parameter, unsigned blocks,
              unsigned threads) {
  thread_body = [&] { kernel.run(parameter, &running); };
  for (unsigned index = 0; index < blocks; ++index) {
    running = {{0}, {index}, [] { wait_at(block); }, shuffle, from_half, to_half};
    run_block(threads);
  }
}
