#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "devices/gpu/driver.h"
#include "pippin/model.h"

namespace pippin {

struct KernelSources {
  std::filesystem::path model;
  std::vector<gpu::Source> sources;
};

/// Reads "cuda" or "opencl".
gpu::Dialect parse_dialect(const std::string& name);

/// The source that a GPU would build for all the ops that it can run. It needs no driver.
KernelSources kernel_sources(const std::filesystem::path& model, gpu::Dialect dialect,
                             const Options& options);

}  // namespace pippin
