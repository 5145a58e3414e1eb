#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "pippin/signature.h"
#include "pippin/tensor.h"

namespace pippin {

/// Whether it starts as a PNG or a JPEG does.
bool is_picture(std::string_view file);

/// Decodes a picture for `input`: u8[1, channels, height, width], upright and in its channel order.
/// Transparency is dropped, with a note. Errors leave naming the file to the caller.
Tensor read_picture(std::string_view file, const TensorSpec& input,
                    std::vector<std::string>* notes = nullptr);

}  // namespace pippin
