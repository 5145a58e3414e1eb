#pragma once

#include <filesystem>
#include <map>
#include <vector>

#include "formats/bytes.h"

namespace pippin {

bool is_safetensors(std::string_view file);

/// The tensors, by order of name. Errors leave naming the file to the caller.
std::vector<NamedTensor> read_safetensors(const StoredBytes& file);

/// Writes the file whole or not at all. Errors leave naming it to the caller.
void write_safetensors(const std::filesystem::path& path,
                       const std::map<std::string, TensorView>& tensors);

}  // namespace pippin
