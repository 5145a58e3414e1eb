#pragma once

#include <string>

#include "pippin/model.h"
#include "runtime/executable.h"

namespace pippin {

/// `Options` with the environment's defaults filled in, and checked.
struct Settings {
  explicit Settings(const Options& options);

  std::string devices;
  CompileOptions compile;
  Targets targets;
};

Precision precision_of(const Options& options);
/// 0 stands for the default.
int thread_count(int requested);

}  // namespace pippin
