#pragma once

#include "runtime/device.h"

namespace pippin {

/// The oracle. It runs each primitive's plain scalar evaluation, floats in double and rounded to
/// the node's type, and shares no memory planning with the devices that it checks.
std::unique_ptr<Device> make_reference_device();

}  // namespace pippin
