#include "import/coreml/features.h"

#include <bit>

#include "import/literals.h"

namespace pippin::importer::coreml {
namespace {

constexpr auto kArrayTypes = std::to_array<ElementType>({
    {65552, DType::f16},
    {65568, DType::f32},
    {65600, DType::f64},
    {131080, DType::i8},
    {131104, DType::i32},
});

enum ColorSpace : uint8_t { kGrayscale = 10, kRgb = 20, kBgr = 30, kGrayscaleFloat16 = 40 };

SizeRange read_range(const Message& message) {
  enum : uint8_t { kLowerBound = 1, kUpperBound = 2 };
  const int64_t most = message.integer(kUpperBound);
  return {message.integer(kLowerBound), most < 0 ? std::nullopt : std::optional(most)};
}

/// Also widens the ranges to hold it.
void list_shape(PortTraits& traits, const Extents& shape) {
  traits.listed_shapes.push_back(shape);
  std::vector<SizeRange>& ranges = traits.ranges;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (axis == ranges.size()) ranges.push_back({shape[axis], shape[axis]});
    ranges[axis] = {std::min(ranges[axis].least, shape[axis]),
                    std::max(ranges[axis].most, std::optional(shape[axis]))};
  }
}

double default_element(const Message& array) {
  enum : uint8_t { kInt = 41, kFloat = 51, kDouble = 61 };
  if (array.has(kFloat)) {
    const auto bits = array.numbers(kFloat, Message::Encoding::fixed32);
    return bits.empty() ? 0 : std::bit_cast<float>(static_cast<uint32_t>(bits.back()));
  }
  return array.has(kDouble) ? array.real(kDouble) : static_cast<double>(array.integer(kInt));
}

void read_array(const Message& array, Feature& feature) {
  enum : uint8_t {
    kShape = 1,
    kDataType = 2,
    kEnumeratedShapes = 21,
    kShapeRange = 31,
    kEntries = 1
  };
  if (array.has(kDataType)) {
    feature.dtype = find_element_type(kArrayTypes, array.integer(kDataType)).dtype();
  }
  feature.traits.usual_shape = array.numbers(kShape);
  for (const Message& shape : array.message(kEnumeratedShapes).messages(kEntries)) {
    list_shape(feature.traits, shape.numbers(kEntries));
  }
  for (const Message& range : array.message(kShapeRange).messages(kEntries)) {
    feature.traits.ranges.push_back(read_range(range));
  }
  if (feature.fill) feature.fill = default_element(array);
}

Pixels pixels_of(int64_t color_space) {
  switch (color_space) {
    case kGrayscale:
    case kGrayscaleFloat16: return Pixels::gray;
    case kRgb: return Pixels::rgb;
    case kBgr: return Pixels::bgr;
    default: fail("the colour space number {} is unknown", color_space);
  }
}

/// The program sees [1, channels, height, width].
void read_image(const Message& image, Feature& feature) {
  enum : uint8_t { kWidth = 1, kHeight = 2, kColorSpace = 3, kEnumeratedSizes = 21, kRange = 31 };
  enum : uint8_t { kSizes = 1 };
  PortTraits& traits = feature.traits;
  feature.dtype = image.integer(kColorSpace) == kGrayscaleFloat16 ? DType::f16 : DType::f32;
  traits.pixels = pixels_of(image.integer(kColorSpace));
  const int64_t channels = traits.pixels == Pixels::gray ? 1 : 3;
  traits.usual_shape = {1, channels, image.integer(kHeight), image.integer(kWidth)};
  for (const Message& size : image.message(kEnumeratedSizes).messages(kSizes)) {
    list_shape(traits, {1, channels, size.integer(kHeight), size.integer(kWidth)});
  }
  if (image.has(kRange)) {
    const Message range = image.message(kRange);
    traits.ranges = {{1, 1},
                     {channels, channels},
                     read_range(range.message(kHeight)),
                     read_range(range.message(kWidth))};
  }
}

}  // namespace

Feature::Feature(const Message& description) {
  enum : uint16_t { kName = 1, kType = 3, kIsOptional = 1000 };
  enum : uint8_t { kInt64Type = 1, kDoubleType = 2, kImageType = 4, kMultiArrayType = 5 };
  name = description.string(kName);
  const Message type = description.message(kType);
  if (type.integer(kIsOptional) != 0) fill = 0;
  if (type.has(kImageType)) {
    read_image(type.message(kImageType), *this);
  } else if (type.has(kMultiArrayType)) {
    read_array(type.message(kMultiArrayType), *this);
  } else if (type.has(kInt64Type) || type.has(kDoubleType)) {
    dtype = type.has(kInt64Type) ? DType::i64 : DType::f64;
    traits.usual_shape = {1};
  }
}

Extents Feature::shape() const {
  if (traits.ranges.empty()) return traits.usual_shape;
  Extents sizes;
  for (const auto& [least, most] : traits.ranges) sizes.push_back(least == most ? least : -1);
  return sizes;
}

const Feature* find_feature(const std::vector<Feature>& features, std::string_view name) {
  const auto found = std::ranges::find(features, name, &Feature::name);
  return found == features.end() ? nullptr : &*found;
}

}  // namespace pippin::importer::coreml
