// Measures this machine's f32 multiply-add rate and memory bandwidth, and prints them as JSON.
//
//   c++ -std=c++20 -O2 -pthread bench/peak.cpp -o peak && ./peak THREADS
//
// Each figure is the best of several short trials, since other work can only slow a trial down.

#include <algorithm>
#include <barrier>
#include <chrono>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <thread>
#include <vector>

namespace {

// Covers 4 cycles of latency on 2 or 3 pipes, and leaves room for the operands in 16 registers.
constexpr int kChains = 12;
// About 10 ms of multiply-adds.
constexpr int kSteps = 4'000'000;
// In total, over all threads: well past a last-level cache.
constexpr std::size_t kMemoryBytes = std::size_t{1} << 30;

using Floats4 = float __attribute__((vector_size(16)));
using Floats8 = float __attribute__((vector_size(32)));
using Floats16 = float __attribute__((vector_size(64)));

// These kernels are always inlined, so that they take on their caller's instruction set. GCC and
// Clang both contract `a * b + c` to one instruction where the set has it.
template <typename Vector>
[[gnu::always_inline]] inline float multiply_add(float seed) {
  Vector chains[kChains];
#pragma GCC unroll kChains
  for (int i = 0; i < kChains; ++i) chains[i] = Vector{} + seed * static_cast<float>(i + 2);
  for (int step = 0; step < kSteps; ++step) {
#pragma GCC unroll kChains
    for (Vector& chain : chains) chain = chain * seed + seed;
  }
  Vector total{};
#pragma GCC unroll kChains
  for (const Vector& chain : chains) total += chain;
  float result = 0;
  for (std::size_t lane = 0; lane < sizeof(Vector) / sizeof(float); ++lane) result += total[lane];
  return result;
}

// Reads one value from each cache line, which makes the whole line travel.
float touch_lines(const std::vector<float>& values) {
  constexpr std::size_t kLine = 64 / sizeof(float);
  float total = 0;
  for (std::size_t i = 0; i < values.size(); i += kLine) total += values[i];
  return total;
}

struct Kernel {
  const char* isa;
  int lanes;
  float (*run)(float seed);
};

float run_portable(float seed) { return multiply_add<Floats4>(seed); }

#ifdef __x86_64__
[[gnu::target("avx2,fma")]] float run_avx2(float seed) { return multiply_add<Floats8>(seed); }
[[gnu::target("avx512f")]] float run_avx512(float seed) { return multiply_add<Floats16>(seed); }
#endif

Kernel widest_kernel() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f")) return {"avx512", 16, run_avx512};
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return {"avx2", 8, run_avx2};
#endif
  return {"portable", 4, run_portable};
}

// The shortest time in which all threads, started together, finish `work(thread)`.
template <typename Work>
double best_seconds(int threads, int trials, Work work) {
  using Clock = std::chrono::steady_clock;
  double best = std::numeric_limits<double>::infinity();
  Clock::time_point start;
  std::barrier ready(threads, [&]() noexcept { start = Clock::now(); });
  std::barrier done(threads, [&]() noexcept {
    best = std::min(best, std::chrono::duration<double>(Clock::now() - start).count());
  });

  std::vector<std::thread> pool;
  pool.reserve(threads);
  for (int thread = 0; thread < threads; ++thread) {
    pool.emplace_back([&, thread] {
      for (int trial = 0; trial < trials; ++trial) {
        ready.arrive_and_wait();
        [[maybe_unused]] const volatile float kept = work(thread);
        done.arrive_and_wait();
      }
    });
  }
  for (std::thread& thread : pool) thread.join();
  return best;
}

double measure_gflops(const Kernel& kernel, int threads) {
  const volatile float seed = 0.5F;  // volatile, so that the compiler can't work the answer out
  const double seconds = best_seconds(threads, 30, [&](int) { return kernel.run(seed); });
  return 2e-9 * threads * kernel.lanes * kChains * kSteps / seconds;
}

double measure_gigabytes_per_second(int threads) {
  std::vector<std::vector<float>> shares(threads);
  for (std::vector<float>& share : shares) share.assign(kMemoryBytes / sizeof(float) / threads, 1);
  const double seconds = best_seconds(threads, 4, [&](int i) { return touch_lines(shares[i]); });
  return 1e-9 * kMemoryBytes / seconds;
}

}  // namespace

int main(int argc, char** argv) {
  const int threads = argc == 2 ? std::atoi(argv[1]) : 0;
  if (threads < 1) {
    std::fputs("usage: peak THREADS\n", stderr);
    return 2;
  }
  const Kernel kernel = widest_kernel();
  const double gflops = measure_gflops(kernel, threads);
  const double bandwidth = measure_gigabytes_per_second(threads);
  std::printf("{\"isa\": \"%s\", \"gflops\": %.1f, \"gigabytes_per_second\": %.1f}\n", kernel.isa,
              gflops, bandwidth);
}
