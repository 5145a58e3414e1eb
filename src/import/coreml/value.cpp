#include "import/coreml/value.h"

#include <array>

#include "ops/dequantize.h"

namespace pippin::importer::coreml {
namespace {

enum ValueField : uint8_t { kType = 2, kImmediateValue = 3, kBlobFileValue = 5 };
enum ImmediateField : uint8_t { kTensor = 1, kList = 3 };
/// Each of these is a message around one field, `kValues`.
enum TensorField : uint8_t { kFloats = 1, kInts, kBools, kStrings, kLongInts, kDoubles, kBytes };
constexpr uint32_t kValues = 1;

constexpr int64_t kStringCode = 2;
constexpr auto kElementTypes = std::to_array<ElementType>({
    {1, DType::boolean},      {kStringCode, "string", 0}, {10, DType::f16},
    {11, DType::f32},         {12, DType::f64},           {13, DType::bf16},
    {21, DType::i8},          {22, DType::i16},           {23, DType::i32},
    {24, DType::i64},         {25, "i4", 4, DType::i8},   {31, DType::u8},
    {32, DType::u16},         {33, DType::u32},           {34, DType::u64},
    {35, "u4", 4, DType::u8}, {36, "u2", 2, DType::u8},   {37, "u1", 1, DType::u8},
    {38, "u6", 6, DType::u8}, {39, "u3", 3, DType::u8},   {40, "f8e4m3fn", 8},
    {41, "f8e5m2", 8},
});

/// Weight files number the types in their own way.
constexpr auto kBlobTypes = std::to_array<ElementType>({
    {1, DType::f16},
    {2, DType::f32},
    {3, DType::u8},
    {4, DType::i8},
    {5, DType::bf16},
    {6, DType::i16},
    {7, DType::u16},
    {8, "i4", 4},
    {9, "u1", 1},
    {10, "u2", 2},
    {11, "u4", 4},
    {12, "u3", 3},
    {13, "u6", 6},
    {14, DType::i32},
    {15, DType::u32},
    {16, "f8e4m3fn", 8},
    {17, "f8e5m2", 8},
});

/// What a blob's offset points at. The rest of its 64 bytes may be uninitialised.
struct BlobRecord {
  static constexpr uint32_t kSentinel = 0xDEADBEEF;

  uint32_t sentinel;
  uint32_t type;
  int64_t size;
  int64_t offset;
};

std::optional<Extents> read_shape(const Message& tensor) {
  enum : uint8_t { kRank = 2, kDimensions = 3, kConstant = 1, kSize = 1 };
  const int64_t rank = tensor.integer(kRank);
  if (rank < 0) return std::nullopt;
  Extents shape;
  for (const Message& dim : tensor.messages(kDimensions)) {
    shape.push_back(dim.has(kConstant) ? dim.message(kConstant).integer(kSize) : -1);
  }
  if (std::ssize(shape) != rank) {
    fail_damaged(text("a tensor of rank {} has the shape {}", rank, shape));
  }
  return shape;
}

WeightFiles::Part read_blob(const Message& blob, WeightFiles& weights,
                            const ElementType& declared) {
  enum : uint8_t { kFileName = 1, kOffset = 2 };
  constexpr std::string_view kModelFolder = "@model_path/";
  std::string_view name = blob.string(kFileName);
  if (name.starts_with(kModelFolder)) name.remove_prefix(kModelFolder.size());

  const int64_t offset = blob.integer(kOffset);
  const auto record =
      load_unaligned<BlobRecord>(weights.read(name, offset, sizeof(BlobRecord)).bytes.data());
  within(text("weight file \"{}\"", name), [&] {
    if (record.sentinel != BlobRecord::kSentinel) {
      fail_damaged(text("there is no blob at offset {}", offset));
    }
    if (const ElementType& type = find_element_type(kBlobTypes, record.type);
        type.name() != declared.name()) {
      fail_damaged(
          text("expected {} at offset {}, but found {}", declared.name(), offset, type.name()));
    }
  });
  return weights.read(name, record.offset, record.size);
}

TensorField field_for(DType dtype) {
  switch (dtype) {
    case DType::f32: return kFloats;
    case DType::f64: return kDoubles;
    case DType::boolean: return kBools;
    case DType::i64:
    case DType::u64: return kLongInts;
    default: return kInts;
  }
}

}  // namespace

ValueType::ValueType(const Message& message) {
  enum : uint8_t { kTensorType = 1, kListType = 2, kStateType = 5 };
  enum : uint8_t { kWrappedType = 1, kDataType = 1 };
  const bool is_list = message.has(kListType);
  const Message wrapper = message.message(is_list ? kListType : kStateType);
  const Message held = message.has(kTensorType) ? message : wrapper.message(kWrappedType);
  if (!held.has(kTensorType)) return;
  kind = message.has(kTensorType) ? Kind::tensor : is_list ? Kind::list : Kind::state;
  const Message tensor = held.message(kTensorType);
  element = find_element_type(kElementTypes, tensor.integer(kDataType));
  shape = read_shape(tensor);
  if (!is_list || !shape) return;
  Extents stacked = {-1};
  for (const int64_t size : *shape) stacked.push_back(size);
  shape = stacked;
}

bool ValueType::is_numeric() const { return kind == Kind::tensor && element->code != kStringCode; }

DType ValueType::dtype() const {
  check(element.has_value(), "expected tensors, but found a tuple or a dictionary");
  return element->packed_in ? *element->packed_in : element->dtype();
}

ValueType ValueProto::type() const { return ValueType(message_.message(kType)); }

Literal ValueProto::read(ModelFile& file) const {
  const ValueType declared = type();
  const DType dtype = declared.dtype();
  if (!declared.shape) fail_damaged("a constant has no fixed rank");
  const Extents& shape = *declared.shape;
  const ElementType& element = *declared.element;
  if (message_.has(kBlobFileValue)) {
    const auto [storage, bytes] =
        read_blob(message_.message(kBlobFileValue), file.weights, element);
    return literal_at(storage, bytes, element, shape);
  }
  const Message tensor = message_.message(kImmediateValue).message(kTensor);
  if (tensor.has(kBytes) || is_narrow(dtype) || element.packed_in) {
    return literal_at(file.storage, tensor.message(kBytes).bytes(kValues), element, shape);
  }
  return literal_in_field(file.storage, tensor.message(field_for(dtype)), kValues, dtype, shape);
}

Value ValueProto::add_to(Graph& graph, ModelFile& file) const {
  const Value stored = graph.constant(read(file));
  const ValueType declared = type();
  if (!declared.element->packed_in) return stored;
  return dequantize({{stored}, *declared.shape, static_cast<int>(declared.element->other_bits)});
}

std::string_view ValueProto::string() const {
  const Message tensor = message_.message(kImmediateValue).message(kTensor);
  check(tensor.has(kStrings), "expected a string");
  return tensor.message(kStrings).string(kValues);
}

std::vector<std::string> ValueProto::labels() const {
  std::vector<std::string> labels;
  for (const Message& entry : message_.message(kImmediateValue).message(kList).messages(kValues)) {
    const Message tensor = entry.message(kImmediateValue).message(kTensor);
    const auto numbers = tensor.message(tensor.has(kInts) ? kInts : kLongInts).numbers(kValues);
    labels.push_back(numbers.empty() ? std::string(ValueProto(entry).string()) : joined(numbers));
  }
  return labels;
}

}  // namespace pippin::importer::coreml
