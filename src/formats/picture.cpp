#include "formats/picture.h"

// Only the decoders that notice when a file is cut off.
#define STBI_ONLY_JPEG
#define STBI_ONLY_PNG
#define STBI_NO_LINEAR
#define STBI_NO_STDIO
#define STBI_FAILURE_USERMSG
#define STB_IMAGE_STATIC
#define STB_IMAGE_IMPLEMENTATION
// stb copies no bytes to a null pointer, and a damaged JPEG can overflow its transform's sums.
// Neither reaches an address, so the sanitizers are to check all but that.
#ifdef __clang__
#pragma clang attribute push(                                                     \
    __attribute__((no_sanitize("nonnull-attribute", "signed-integer-overflow"))), \
    apply_to = function)
#endif
#include <stb_image.h>
#ifdef __clang__
#pragma clang attribute pop
#endif

#include <algorithm>
#include <climits>
#include <memory>

#include "formats/bytes.h"
#include "formats/exif.h"

namespace pippin {
namespace {

/// Above any camera's. A header alone can ask for this many, so there has to be a limit.
constexpr int64_t kMostPixels = int64_t{1} << 28;

bool is_jpeg(std::string_view file) { return file.starts_with("\xff\xd8\xff"); }

/// Calls `visit` with the marker and the content of each segment.
void for_each_segment(std::string_view jpeg, const auto& visit) {
  constexpr uint8_t kEndOfImage = 0xd9;
  for (size_t at = jpeg.find('\xff'); at < jpeg.size() - 1; at = jpeg.find('\xff', at + 1)) {
    const auto marker = static_cast<uint8_t>(jpeg[at + 1]);
    if (marker == kEndOfImage) return;
    const bool has_no_segment = marker == 0 || marker == 0xff || (marker >= 0xd0 && marker <= 0xd8);
    if (has_no_segment) continue;

    FieldReader fields(jpeg, at + 2);
    const int size = __builtin_bswap16(fields.read<uint16_t>());
    visit(marker, fields.take(std::max(size - 2, 0)));
    at += size + 1;
  }
}

/// stb before 2.28 writes past the end of a JPEG's Huffman table if it has too many codes.
void check_huffman_tables(std::string_view jpeg) {
  constexpr uint8_t kTables = 0xc4;
  for_each_segment(jpeg, [](uint8_t marker, std::string_view content) {
    for (FieldReader tables(content); marker == kTables && !tables.rest().empty();) {
      int codes = 0;
      for (const uint8_t count : tables.take(17).substr(1)) codes += count;
      check(codes <= 256, "is damaged: a Huffman table has {} codes", codes);
      tables.take(codes);
    }
  });
}

std::string_view exif_of_jpeg(std::string_view jpeg) {
  constexpr uint8_t kApplication1 = 0xe1;
  constexpr std::string_view kLabel("Exif\0\0", 6);
  std::string_view exif;
  for_each_segment(jpeg, [&](uint8_t marker, std::string_view content) {
    if (exif.empty() && marker == kApplication1 && content.starts_with(kLabel))
      exif = content.substr(kLabel.size());
  });
  return exif;
}

std::string_view exif_of_png(std::string_view png) {
  for (FieldReader chunks(png, 8);; chunks.take(4)) {  // After the signature, and each checksum.
    const uint32_t size = __builtin_bswap32(chunks.read<uint32_t>());
    const std::string_view type = chunks.take(4);
    if (type == "IEND") return {};
    const std::string_view content = chunks.take(size);
    if (type == "eXIf") return content;
  }
}

/// For pixels whose last channel is alpha.
bool is_opaque(std::span<const stbi_uc> pixels, size_t channels) {
  for (size_t at = channels - 1; at < pixels.size(); at += channels) {
    if (pixels[at] != UINT8_MAX) return false;
  }
  return true;
}

void check_decoded(bool succeeded) {
  if (succeeded) return;
  const char* reason = stbi_failure_reason();
  fail("is cut off or damaged: {}", reason != nullptr ? reason : "no reason given");
}

}  // namespace

bool is_picture(std::string_view file) { return file.starts_with("\x89PNG") || is_jpeg(file); }

Tensor read_picture(std::string_view file, const TensorSpec& input,
                    std::vector<std::string>* notes) {
  if (input.pixels == Pixels::none || input.shape.size() != 4) {
    throw Error(
        text("is a picture, but the model does not declare input \"{}\" as one", input.name),
        "scale and normalise it as the model expects, and save the array as .npy");
  }
  check(file.size() <= INT_MAX, "is a picture of more than 2 GiB, which is the limit");
  if (is_jpeg(file)) check_huffman_tables(file);
  const std::string_view exif = is_jpeg(file) ? exif_of_jpeg(file) : exif_of_png(file);
  const auto* bytes = reinterpret_cast<const stbi_uc*>(file.data());
  const auto size = static_cast<int>(file.size());
  int width = 0;
  int height = 0;
  check_decoded(stbi_info_from_memory(bytes, size, &width, &height, nullptr) != 0);
  check(int64_t{width} * height <= kMostPixels, "is {} x {} pixels, but at most {} are supported",
        width, height, kMostPixels);

  const int channels = input.pixels == Pixels::gray ? 1 : 3;
  const int with_alpha = channels + 1;
  int channels_in_file = 0;
  const std::unique_ptr<stbi_uc, void (*)(void*)> pixels(
      stbi_load_from_memory(bytes, size, &width, &height, &channels_in_file, with_alpha),
      stbi_image_free);
  check_decoded(pixels != nullptr);
  const int64_t row = int64_t{width} * with_alpha;
  if (notes && !is_opaque({pixels.get(), pixels.get() + row * height}, with_alpha)) {
    notes->push_back(
        text("the picture for input \"{}\" has transparency, which is ignored", input.name));
  }

  const bool reversed = input.pixels == Pixels::bgr;
  return Tensor::copy_of(upright({pixels.get() + (reversed ? 2 : 0),
                                  DType::u8,
                                  {1, channels, height, width},
                                  {0, reversed ? -1 : 1, row, with_alpha}},
                                 exif));
}

}  // namespace pippin
