#pragma once

// What the mock and a kernel that it has compiled know of each other.

/// One thread of a block.
struct EmulatedThread {
  struct Index {
    unsigned x;
  };

  Index thread;
  Index block;
  void (*wait_for_block)();
  /// Offers `value` to the warp, and returns that of `lane`.
  unsigned long long (*shuffle)(unsigned long long value, unsigned lane);
  float (*from_half)(unsigned short bits);
  unsigned short (*to_half)(float x);
};

struct EmulatedKernel {
  unsigned long parameter_bytes;
  /// `running` always describes the thread whose turn it is.
  void (*run)(const void* parameter, const EmulatedThread* running);
};

/// Runs one block after another, each thread on a stack of its own, until it must wait for others.
void run_grid(const EmulatedKernel& kernel, const void* parameter, unsigned blocks,
              unsigned threads);
