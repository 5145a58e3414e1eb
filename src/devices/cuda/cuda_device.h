#pragma once

#include <memory>
#include <string>
#include <vector>

#include "devices/cuda/search.h"
#include "devices/gpu/gpu_device.h"

namespace pippin::cuda {

struct Survey {
  std::vector<gpu::Description> devices;  ///< "cuda:0" and so on, numbered as the driver does.
  std::string absence;                    ///< Why there are none, naming what is missing.
};

/// Loads the driver and NVRTC on the first call, and makes no context. It doesn't throw.
const Survey& survey();

/// The process's one driver for a device of the survey. Throws if there is no such device.
std::shared_ptr<const gpu::Driver> driver(int index);

inline std::unique_ptr<Device> make_device(int index, gpu::Options options) {
  return gpu::make_device(driver(index), options);
}

/// The same with the libraries in `folders`, and with nothing kept.
Survey survey(const Folders& folders);
std::shared_ptr<const gpu::Driver> make_driver(const Folders& folders, int index);

}  // namespace pippin::cuda
