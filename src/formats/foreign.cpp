#include "formats/foreign.h"

#include <array>

namespace pippin {
namespace {

constexpr std::string_view kExport = "export the model to ONNX or to Core ML";
constexpr std::string_view kSaveArray = "save the array with numpy.save";
constexpr std::string_view kSavePicture = "convert it to PNG or JPEG";
constexpr std::string_view kUnpack = "unpack it first";
constexpr std::string_view kNoModel = "give the model first, and each input after -i";

// The first that matches counts.
constexpr auto kFormats = std::to_array<ForeignFormat>({
    {0, "PK\x03\x04", "a zip archive",
     "unzip it first; a PyTorch checkpoint is also a zip, and must be exported to ONNX or Core ML",
     ""},
    {0, "\x1f\x8b", "a gzip archive", kUnpack, kUnpack},
    {256, {"\0ustar", 6}, "a tar archive", kUnpack, kUnpack},
    {0, "GGUF", "a GGUF model", kExport, ""},
    {0, "\x89HDF", "an HDF5 file", kExport, kSaveArray},
    {0, "\x80\x02", "a Python pickle", kExport, kSaveArray},
    {0, "\x80\x04\x95", "a Python pickle", kExport, kSaveArray},
    {0, "\x80\x05\x95", "a Python pickle", kExport, kSaveArray},
    {4, "TFL3", "a TensorFlow Lite model", kExport, ""},
    {4, "ORTM", "in ONNX Runtime's own format", "use the .onnx file that it was made from", ""},
    {5, {"\0\0\0{\"", 5}, "a safetensors file, which has weights but no graph", kExport, ""},
    {0, "\x93NUMPY", "a NumPy array", kNoModel, ""},
    {0, "\x89PNG", "a PNG picture", kNoModel, ""},
    {0, "\xff\xd8\xff", "a JPEG picture", kNoModel, ""},
    {0, "MATLAB", "a MATLAB file", "", kSaveArray},
    {0, "GIF8", "a GIF picture", "", kSavePicture},
    {0, {"II*\0", 4}, "a TIFF picture", "", kSavePicture},
    {0, {"MM\0*", 4}, "a TIFF picture", "", kSavePicture},
    {4, "ftyphei", "a HEIC picture", "", kSavePicture},
    {4, "ftypavi", "an AVIF picture", "", kSavePicture},
    {8, "WEBP", "a WebP picture", "", kSavePicture},
    {8, "WAVE", "a WAV recording", "", "read its samples, and save them with numpy.save"},
    {0, "BM", "a BMP picture", "", kSavePicture},
});

}  // namespace

std::optional<ForeignFormat> foreign_format_of(std::string_view file) {
  for (const ForeignFormat& format : kFormats) {
    if (file.size() > format.offset && file.substr(format.offset).starts_with(format.magic))
      return format;
  }
  return std::nullopt;
}

}  // namespace pippin
