#pragma once

#include <string_view>

#include "pippin/tensor.h"

namespace pippin {

/// A view of [1, channels, height, width] pixels, turned and mirrored as the picture's EXIF data
/// says that it is to be shown. Like a viewer, it passes over data that it cannot make out.
TensorView upright(TensorView pixels, std::string_view exif);

}  // namespace pippin
