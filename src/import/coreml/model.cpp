#include "import/coreml/model.h"

namespace pippin::importer::coreml {
namespace {

/// A model's kind is the one field that it has from here up. ONNX has no field so high.
constexpr uint32_t kFirstKind = 200;
constexpr uint32_t kLastKind = 3000;
constexpr uint32_t kProgram = 502;

[[noreturn]] void fail_other_kind(uint32_t kind) {
  constexpr std::string_view kOnlyPrograms = "and only ML Programs are supported";
  switch (kind) {
    case 303:
    case 403:
    case 500:
      throw Error(
          text("this is a Core ML NeuralNetwork, the older format, {}", kOnlyPrograms),
          "convert the source model with coremltools.convert(..., convert_to=\"mlprogram\")");
    case 200:
    case 201:
    case 202:
      throw Error(text("this is a Core ML pipeline, {}", kOnlyPrograms),
                  "export the network by itself, without the stages around it");
    default: break;
  }
  static const std::map<uint32_t, std::string_view> kNames = {
      {300, "linear model"},
      {301, "support vector machine"},
      {302, "tree ensemble"},
      {400, "linear model"},
      {401, "support vector machine"},
      {402, "tree ensemble"},
      {404, "nearest-neighbours classifier"},
      {555, "custom model"},
      {556, "linked model"},
      {610, "non-maximum suppression model"},
  };
  const auto name = kNames.find(kind);
  throw Error(
      text("this is a Core ML {}, {}",
           name == kNames.end() ? text("model of kind {}", kind) : std::string(name->second),
           kOnlyPrograms),
      "coremltools.convert makes an ML Program of a PyTorch or TensorFlow model");
}

SizeRange read_range(const Message& message) {
  enum : uint8_t { kLowerBound = 1, kUpperBound = 2 };
  const int64_t most = message.integer(kUpperBound);
  return {message.integer(kLowerBound), most < 0 ? std::nullopt : std::optional(most)};
}

/// Widens `ranges` to hold one more of the enumerated shapes.
void include(std::vector<SizeRange>& ranges, const Extents& shape) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (axis == ranges.size()) ranges.push_back({shape[axis], shape[axis]});
    ranges[axis] = {std::min(ranges[axis].least, shape[axis]),
                    std::max(ranges[axis].most, std::optional(shape[axis]))};
  }
}

Feature read_array(const Message& array) {
  enum : uint8_t { kEnumeratedShapes = 21, kShapeRange = 31, kEntries = 1 };
  Feature feature;
  for (const Message& shape : array.message(kEnumeratedShapes).messages(kEntries)) {
    include(feature.ranges, shape.numbers(kEntries));
  }
  for (const Message& range : array.message(kShapeRange).messages(kEntries)) {
    feature.ranges.push_back(read_range(range));
  }
  return feature;
}

Pixels pixels_of(int64_t color_space) {
  enum : uint8_t { kGrayscale = 10, kRgb = 20, kBgr = 30, kGrayscaleFloat16 = 40 };
  switch (color_space) {
    case kGrayscale:
    case kGrayscaleFloat16: return Pixels::gray;
    case kRgb: return Pixels::rgb;
    case kBgr: return Pixels::bgr;
    default: fail("the colour space number {} is unknown", color_space);
  }
}

/// The program sees [1, channels, height, width].
Feature read_image(const Message& image) {
  enum : uint8_t { kWidth = 1, kHeight = 2, kColorSpace = 3, kEnumeratedSizes = 21, kRange = 31 };
  enum : uint8_t { kSizes = 1 };
  Feature feature{pixels_of(image.integer(kColorSpace))};
  const int64_t channels = feature.pixels == Pixels::gray ? 1 : 3;
  for (const Message& size : image.message(kEnumeratedSizes).messages(kSizes)) {
    include(feature.ranges, {1, channels, size.integer(kHeight), size.integer(kWidth)});
  }
  if (image.has(kRange)) {
    const Message range = image.message(kRange);
    feature.ranges = {{1, 1},
                      {channels, channels},
                      read_range(range.message(kHeight)),
                      read_range(range.message(kWidth))};
  }
  return feature;
}

/// A multifunction model describes each function's inputs apart.
std::vector<Message> described_inputs(const Message& description, std::string_view function) {
  enum : uint8_t { kInput = 1, kFunctions = 20, kFunctionName = 1, kFunctionInput = 2 };
  for (const Message& candidate : description.messages(kFunctions)) {
    if (candidate.string(kFunctionName) == function) return candidate.messages(kFunctionInput);
  }
  return description.messages(kInput);
}

std::map<std::string_view, Feature> read_features(const std::vector<Message>& inputs) {
  enum : uint8_t { kName = 1, kType = 3, kImageType = 4, kMultiArrayType = 5 };
  std::map<std::string_view, Feature> features;
  for (const Message& input : inputs) {
    const Message type = input.message(kType);
    features[input.string(kName)] = type.has(kImageType)
                                        ? read_image(type.message(kImageType))
                                        : read_array(type.message(kMultiArrayType));
  }
  return features;
}

Metadata read_metadata(const Message& message) {
  enum : uint8_t { kUserDefined = 100, kKey = 1, kValue = 2 };
  Metadata metadata;
  for (const Message& entry : message.messages(kUserDefined)) {
    metadata[std::string(entry.string(kKey))] = entry.string(kValue);
  }
  uint32_t field = 0;
  for (const char* key : {"description", "version", "author", "license"}) {
    if (const std::string_view value = message.string(++field); !value.empty()) {
      metadata[key] = value;
    }
  }
  return metadata;
}

}  // namespace

bool is_model(const Message& message) {
  const uint32_t kind = message.highest_field();
  return kind >= kFirstKind && kind <= kLastKind;
}

ProgramModel read_model(const Message& message, std::string_view function) {
  enum : uint8_t { kDescription = 2, kDefaultFunctionName = 21, kMetadata = 100 };
  if (!is_model(message)) fail_damaged("it is cut off, or holds no Core ML model");
  if (!message.has(kProgram)) fail_other_kind(message.highest_field());

  const Message description = message.message(kDescription);
  if (function.empty()) function = description.string(kDefaultFunctionName);
  if (function.empty()) function = "main";
  return {read_function(message.message(kProgram), function),
          read_features(described_inputs(description, function)),
          read_metadata(description.message(kMetadata))};
}

}  // namespace pippin::importer::coreml
