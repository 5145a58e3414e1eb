#pragma once

#include <memory>
#include <string>

#include "pippin/model.h"
#include "runtime/executable.h"

namespace pippin {

/// `Options` with the environment's defaults filled in, and checked.
struct Settings {
  explicit Settings(const Options& options);

  std::unique_ptr<Device> device;
  CompileOptions compile;
};

}  // namespace pippin
