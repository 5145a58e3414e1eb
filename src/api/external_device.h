#pragma once

#include <memory>

#include "pippin/experimental/device.h"
#include "runtime/device.h"

namespace pippin {

/// A program's own device, as the runtime sees one. What it accepts depends on the precision.
std::unique_ptr<Device> adapt(std::shared_ptr<const experimental::Device> device,
                              Precision precision);

}  // namespace pippin
