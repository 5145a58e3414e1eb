#pragma once

#include <memory>
#include <vector>

#include "devices/gpu/driver.h"
#include "runtime/device.h"

namespace pippin::gpu {

struct Options {
  /// Whether a value that the model declares as f16 or bf16 may be stored and multiplied so. Set it
  /// under `auto` precision only. It takes effect where the driver `prefers_narrow`.
  bool may_narrow = false;
};

/// Devices that share a driver share its built kernels, so keep one driver for each GPU.
std::unique_ptr<Device> make_device(std::shared_ptr<const Driver> driver, Options options);

/// What `Device::supports` says on a GPU that has f64.
bool supports(Value node);

/// All that a device would build for `graph`, which is what `Device::compile` takes. It needs no
/// driver, and `may_narrow` always takes effect.
std::vector<Source> sources_of(const Graph& graph, Dialect dialect, Options options);

}  // namespace pippin::gpu
