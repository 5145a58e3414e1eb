// EXIF data is a TIFF file without pixels: a byte order, and a directory of tagged fields.

#include "formats/exif.h"

#include <algorithm>
#include <utility>

namespace pippin {
namespace {

constexpr uint64_t kOrientationTag = 0x112;
constexpr uint64_t kFieldSize = 12;

/// 0 if there is none.
uint64_t orientation_in(std::string_view tiff) {
  const bool is_big_endian = tiff.starts_with("MM");
  const auto number = [&](uint64_t at, uint64_t width) {
    uint64_t value = 0;
    for (uint64_t i = 0; i < width && at + width <= tiff.size(); ++i) {
      value = value << 8 | static_cast<uint8_t>(tiff[at + (is_big_endian ? i : width - 1 - i)]);
    }
    return value;
  };
  const uint64_t directory = number(4, 4);
  for (uint64_t i = 0; i < number(directory, 2); ++i) {
    const uint64_t field = directory + 2 + i * kFieldSize;
    if (number(field, 2) == kOrientationTag) return number(field + 8, 2);
  }
  return 0;
}

void mirror(TensorView& pixels, size_t axis) {
  const int64_t last = (pixels.shape[axis] - 1) * pixels.strides[axis];
  pixels.data = static_cast<std::byte*>(pixels.data) + last * size_of(pixels.dtype);
  pixels.strides[axis] = -pixels.strides[axis];
}

}  // namespace

TensorView upright(TensorView pixels, std::string_view exif) {
  constexpr size_t kRows = 2;
  constexpr size_t kColumns = 3;
  const uint64_t orientation = orientation_in(exif);
  const auto is_one_of = [&](std::initializer_list<uint64_t> orientations) {
    return std::ranges::count(orientations, orientation) > 0;
  };
  if (is_one_of({5, 6, 7, 8})) {
    std::swap(pixels.shape[kRows], pixels.shape[kColumns]);
    std::swap(pixels.strides[kRows], pixels.strides[kColumns]);
  }
  if (is_one_of({2, 3, 6, 7})) mirror(pixels, kColumns);
  if (is_one_of({3, 4, 7, 8})) mirror(pixels, kRows);
  return pixels;
}

}  // namespace pippin
