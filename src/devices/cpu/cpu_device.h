#pragma once

#include "runtime/device.h"

namespace pippin {
namespace cpu {
struct KernelSet;
}

/// The members of `Options` that only the CPU heeds.
struct CpuOptions {
  int64_t memory_limit = 0;
  bool borrow_weights = false;
};

std::unique_ptr<Device> make_cpu_device(const cpu::KernelSet& kernels, int threads,
                                        const CpuOptions& options = {});

}  // namespace pippin
