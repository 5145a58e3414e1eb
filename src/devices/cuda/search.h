#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "base/shared_library.h"

namespace pippin::cuda {

/// Where to look for NVIDIA's libraries, in order. An empty path stands for the system's search.
using Folders = std::vector<std::filesystem::path>;

/// `PIPPIN_CUDA_PATH`, NVIDIA's PyPI packages beside Pippin, the system's, and the toolkit's.
Folders default_folders();

/// The folders of NVIDIA's PyPI packages in the Python environment at `prefix`.
Folders packages_in(const std::filesystem::path& prefix);

/// Loads one of `files` from the first folder that has any.
SharedLibrary find_library(const Folders& folders, const std::vector<std::string>& files);

/// Whether `PIPPIN_CUDA_WITHOUT`, a list with commas, names "cublas", "cudnn" or "graphs".
bool is_left_out(std::string_view part);

}  // namespace pippin::cuda
