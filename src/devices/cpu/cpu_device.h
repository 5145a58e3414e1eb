#pragma once

#include "devices/cpu/kernel_set.h"
#include "runtime/device.h"

namespace pippin {

std::unique_ptr<Device> make_cpu_device(const cpu::KernelSet& kernels, int threads);

}  // namespace pippin
