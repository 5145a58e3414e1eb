#pragma once

#include <filesystem>
#include <vector>

#include "api/devices.h"
#include "api/options.h"

namespace pippin {

struct PlanReport {
  std::filesystem::path model;
  Plan plan;
};

inline PlanReport plan_model(const std::filesystem::path& model, const Options& options) {
  return {model, load(model, options).plan()};
}

struct DeviceReport {
  std::vector<DeviceListing> devices = list_devices(thread_count(0));
};

}  // namespace pippin
