#pragma once

#include <string>

#include "devices/gpu/driver.h"

namespace pippin::gpu {

/// The text that starts every source. It is all that differs between the dialects, so kernels are
/// written once, in the C that both share.
std::string prelude(Dialect dialect);

}  // namespace pippin::gpu
