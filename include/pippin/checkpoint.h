#pragma once

// Named tensors in safetensors files.

#include <filesystem>
#include <map>
#include <string>

#include "pippin/model.h"

namespace pippin {

/// The file is written whole or not at all. The tensors must be in the host's memory.
PIPPIN_API void save_checkpoint(const std::filesystem::path& path, const NamedViews& tensors);

/// Returns copies, which can be trained in place.
PIPPIN_API std::map<std::string, Tensor> load_checkpoint(const std::filesystem::path& path);

}  // namespace pippin
