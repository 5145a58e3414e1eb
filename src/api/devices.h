#pragma once

// The devices that there are: the built-in ones, and those that the program has registered.

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "devices/cpu/cpu_device.h"
#include "runtime/targets.h"

namespace pippin {

struct DeviceListing {
  std::string name;
  bool is_present = true;
  DeviceTraits traits{};
  /// Why it is absent, or why "auto" leaves it out. Empty for one that "auto" considers.
  std::string remark{};
};

constexpr std::string_view name_of(DeviceTraits::Kind kind) {
  return std::array{"cpu", "gpu", "accelerator"}[static_cast<size_t>(kind)];
}

/// Loads every GPU driver that there is.
std::vector<DeviceListing> list_devices(int threads);

/// What the options `devices` and `pins` stand for. Throws if they name a device that is absent.
/// It opens only the GPUs that they name, and under "auto" loads no other driver.
Targets choose_targets(std::string_view devices, std::span<const Pin> pins, int threads,
                       Precision precision, const CpuOptions& cpu_options = {});

}  // namespace pippin
