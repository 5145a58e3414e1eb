#pragma once

#include "devices/gpu/residents.h"

namespace pippin::gpu {

/// Binds a graph to a schedule whose first step uploads the host's inputs and whose last downloads
/// the outputs. Unless the steps are timed, the last also issues all the kernels, and only it
/// waits.
Schedule bind(const Lowering& lowering, const Dataflow& flow, const Residents& residents,
              const Call& call);

}  // namespace pippin::gpu
