#pragma once

#include "devices/gpu/driver.h"
#include "devices/opencl/api.h"

namespace pippin::opencl {

/// It makes its context only when it is first used.
std::shared_ptr<const gpu::Driver> make_driver(cl_device_id device, gpu::Description description,
                                               std::string build_options);

}  // namespace pippin::opencl
