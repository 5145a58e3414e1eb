#include "import/onnx/tensor.h"

#include <array>
#include <charconv>

namespace pippin::importer::onnx {
namespace {

enum TensorField : uint8_t {
  kDims = 1,
  kDataType = 2,
  kFloatData = 4,
  kInt32Data = 5,
  kInt64Data = 7,
  kName = 8,
  kRawData = 9,
  kDoubleData = 10,
  kUint64Data = 11,
  kExternalData = 13,
  kDataLocation = 14,
};

constexpr auto kElementTypes = std::to_array<ElementType>({
    {1, DType::f32},
    {2, DType::u8},
    {3, DType::i8},
    {4, DType::u16},
    {5, DType::i16},
    {6, DType::i32},
    {7, DType::i64},
    {8, "string", 0},
    {9, DType::boolean},
    {10, DType::f16},
    {11, DType::f64},
    {12, DType::u32},
    {13, DType::u64},
    {14, "c64", 64},
    {15, "c128", 128},
    {16, DType::bf16},
    {17, "f8e4m3fn", 8, DType::u8},
    {18, "f8e4m3fnuz", 8, DType::u8},
    {19, "f8e5m2", 8, DType::u8},
    {20, "f8e5m2fnuz", 8, DType::u8},
    {21, "u4", 4, DType::u8},
    {22, "i4", 4, DType::i8},
    {23, "f4e2m1", 4, DType::u8},
    {24, "f8e8m0", 8, DType::u8},
    {25, "u2", 2, DType::u8},
    {26, "i2", 2, DType::i8},
    {27, "f6e2m3", 6, DType::u8},
    {28, "f6e3m2", 6, DType::u8},
});

TensorField field_for(DType dtype) {
  switch (dtype) {
    case DType::f32: return kFloatData;
    case DType::f64: return kDoubleData;
    case DType::i64: return kInt64Data;
    case DType::u32:
    case DType::u64: return kUint64Data;
    default: return kInt32Data;
  }
}

int64_t parse_count(std::string_view digits) {
  int64_t count = 0;
  const char* end = digits.data() + digits.size();
  const auto [stop, error] = std::from_chars(digits.data(), end, count);
  if (error != std::errc{} || stop != end || count < 0) {
    fail_damaged(text("expected a number of bytes, but found \"{}\"", digits));
  }
  return count;
}

WeightFiles::Part external_data(const TensorProto& tensor, WeightFiles& weights) {
  enum : uint8_t { kKey = 1, kValue = 2 };
  std::string_view location;
  int64_t offset = 0;
  int64_t length = tensor.type.byte_count(tensor.shape);
  for (const Message& entry : tensor.message.messages(kExternalData)) {
    const std::string_view key = entry.string(kKey);
    if (key == "location") location = entry.string(kValue);
    if (key == "offset") offset = parse_count(entry.string(kValue));
    if (key == "length") length = parse_count(entry.string(kValue));
  }
  return weights.read(location, offset, length);
}

}  // namespace

const ElementType& element_type(int64_t code) { return find_element_type(kElementTypes, code); }

TensorProto::TensorProto(const Message& message)
    : message(message),
      name(message.string(kName)),
      type(element_type(message.integer(kDataType))),
      shape(message.numbers(kDims)) {}

Literal TensorProto::read(ModelFile& file) const {
  constexpr int64_t kExternal = 1;
  if (message.integer(kDataLocation) == kExternal) {
    const auto [storage, bytes] = external_data(*this, file.weights);
    return literal_at(storage, bytes, type, shape);
  }
  if (message.has(kRawData)) return literal_at(file.storage, message.bytes(kRawData), type, shape);
  if (type.packed_in) {
    check(8 % type.other_bits == 0, "{} is supported only as raw data", type.name());
    return literal_in_field(file.storage, message, kInt32Data, *type.packed_in,
                            {type.byte_count(shape)});
  }
  return literal_in_field(file.storage, message, field_for(type.dtype()), type.dtype(), shape);
}

}  // namespace pippin::importer::onnx
