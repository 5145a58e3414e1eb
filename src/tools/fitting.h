#pragma once

#include <string>

#include "pippin/tensor.h"

namespace pippin {

struct FittedPicture {
  Tensor pixels;    ///< In f32.
  std::string how;  ///< Such as "resized from 640 x 480 to 299 x 224, and cropped to ...".
};

/// Scales u8[1, channels, h, w] until it just covers `height` and `width`, and keeps the centre.
/// That is what Apple's Vision does by default. The filter is bilinear, and antialiased.
FittedPicture fit_picture(const Tensor& picture, int64_t height, int64_t width);

}  // namespace pippin
