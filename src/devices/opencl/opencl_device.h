#pragma once

#include <memory>
#include <string>
#include <vector>

#include "devices/gpu/gpu_device.h"

namespace pippin::opencl {

struct Survey {
  std::vector<gpu::Description> devices;  ///< GPUs first. "opencl:0" and so on.
  std::string absence;                    ///< Why there are none, naming what is missing.
};

/// Loads the OpenCL library on the first call. It doesn't throw.
const Survey& survey();

/// The process's one driver for a device of the survey. Throws if there is no such device.
std::shared_ptr<const gpu::Driver> driver(int index);

inline std::unique_ptr<Device> make_device(int index, gpu::Options options) {
  return gpu::make_device(driver(index), options);
}

}  // namespace pippin::opencl
