#pragma once

// Depthwise conv and pooling of an input that is not channels-last. Each task transposes one vector
// of channels, under a band of the result, into its own cache. Transposing the whole input first
// would send it through memory, or from one core to another.

#include "devices/cpu/kernels.h"

namespace pippin::cpu {

/// Each returns false if the input is channels-last already, or has too few channels.
bool bind_blocked_depthwise(const Binding& binding);
bool bind_blocked_pool(const Binding& binding);

}  // namespace pippin::cpu
