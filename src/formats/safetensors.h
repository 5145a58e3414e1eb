#pragma once

#include <vector>

#include "formats/bytes.h"

namespace pippin {

bool is_safetensors(std::string_view file);

/// The tensors, by order of name. Errors leave naming the file to the caller.
std::vector<NamedTensor> read_safetensors(const StoredBytes& file);

}  // namespace pippin
