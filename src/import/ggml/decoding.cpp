#include "import/ggml/blocks.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/reinterpret.h"
#include "ops/views.h"

namespace pippin::ggml {
namespace {

using enum Field::Reading;

template <class T>
Value list_of(Graph& graph, DType dtype, const std::vector<T>& values) {
  return graph.constant(tensor_of(dtype, {std::ssize(values)}, values));
}

/// From u8 [blocks, bytes] to i32 [blocks, numbers].
Value bits_of(const Field& field, Value blocks) {
  Graph& graph = blocks.graph();
  Value numbers;
  int filled = 0;
  for (const auto& [width, positions] : field.planes) {
    std::vector<int> bytes;
    std::vector<int> shifts;
    for (const int position : positions) {
      bytes.push_back(position / 8);
      shifts.push_back(position % 8);
    }
    Value part = cast(gather(blocks, list_of(graph, DType::i32, bytes), 1), DType::i32);
    if (width < 8) {
      part = apply(Fn::shift_right, part, list_of(graph, DType::i32, shifts));
      part = apply(Fn::bitwise_and, part, scalar_like(part, (1 << width) - 1));
    }
    numbers = numbers ? numbers + part * (1 << filled) : part;
    filled += width;
  }
  return numbers;
}

Value values_of(const Field& field, Value blocks) {
  const Value bits = bits_of(field, blocks);
  switch (field.reading) {
    case natural: return cast(bits, DType::f32);
    case negated: return -cast(bits, DType::f32);
    case centred: return cast(bits, DType::f32) - (1 << (field.bits() - 1));
    case twos_complement: return cast(cast(bits, DType::i8), DType::f32);
    case half: return widen(reinterpret(cast(bits, DType::u16), DType::f16));
    case listed: break;
  }
  return gather(list_of(blocks.graph(), DType::f32, field.levels), bits, 0);
}

/// [blocks, groups or 1, 1].
Value product_of(const std::vector<Field>& factors, Value blocks) {
  Value product;
  for (const Field& field : factors) {
    const Value factor = unsqueeze(values_of(field, blocks), {-1});
    product = product ? product * factor : factor;
  }
  return product;
}

/// Appends integers of up to 8 bits to a stream, lowest bit first.
class BitWriter {
 public:
  BitWriter(uint8_t* stream, int width) : next_(stream), width_(width) {}

  void write(uint32_t number) {
    pending_ |= number << count_;
    count_ += width_;
    if (count_ < 8) return;
    *next_++ = static_cast<uint8_t>(pending_);
    pending_ >>= 8;
    count_ -= 8;
  }

 private:
  uint8_t* next_;
  int width_;
  uint32_t pending_ = 0;
  int count_ = 0;
};

}  // namespace

Value decode(const ElementType& type, Value stored) {
  if (!type.has_blocks()) return widen(stored);
  const BlockLayout& layout = type.layout();
  Shape shape(stored.shape().begin(), stored.shape().end() - 1);
  const Value blocks = reshape(stored, {element_count(shape), type.block_bytes});
  const Shape grouped = {blocks.dim(0), layout.groups(), type.block_size / layout.groups()};
  Value elements =
      reshape(values_of(layout.codes, blocks), grouped) * product_of(layout.scale, blocks);
  if (!layout.minimum.empty()) elements = elements + product_of(layout.minimum, blocks);
  shape.back() = shape.back() * type.block_size;
  return reshape(elements, shape);
}

CompressedWeights::CompressedWeights(const ElementType& type, const TensorView& stored)
    : shape_(leading(stored.shape, -1)), bits_(type.layout().codes.bits()) {
  const BlockLayout& layout = type.layout();
  const Field::Reading reading = layout.codes.reading;
  const Extents row_shape = leading(shape_, -1);
  const int64_t row_blocks = shape_.back();
  const int64_t group_size = type.block_size / layout.groups();
  shape_[row_shape.size()] *= type.block_size;

  // A centred code is a signed one with its top bit flipped.
  const bool is_signed = reading == centred || reading == twos_complement;
  const uint32_t flip = reading == centred ? 1U << (bits_ - 1) : 0;
  const pippin::Tensor codes(is_signed ? DType::i8 : DType::u8,
                             {element_count(shape_) * bits_ / 8});
  const pippin::Tensor scales(DType::f32, {element_count(row_shape), row_blocks * layout.groups()});
  const bool has_offsets = !layout.minimum.empty();
  const pippin::Tensor offsets(DType::f32, has_offsets ? scales.shape() : Extents{0});

  BitWriter stream(codes.data<uint8_t>(), bits_);
  auto* next_scale = scales.data<float>();
  auto* next_offset = offsets.data<float>();
  const auto add_group = [&](const uint8_t* block, int64_t group) {
    // code · scale + minimum is (code - offset) · scale. No offset will do for a scale of zero, so
    // then the codes become zeros, and the scale one.
    const float scale = layout.scale_at(block, group);
    const bool is_flat = has_offsets && scale == 0;
    *next_scale++ = is_flat ? 1 : scale;
    if (has_offsets) *next_offset++ = -layout.minimum_at(block, group) / (is_flat ? 1 : scale);
    for (int64_t i = group * group_size; i < (group + 1) * group_size; ++i)
      stream.write(is_flat ? 0 : layout.codes.bits_at(block, i) ^ flip);
  };
  for_each_index(row_shape, [&](const Extents& row) {
    const auto* block = static_cast<const uint8_t*>(stored.data) + offset_of(row, stored.strides);
    for (int64_t left = row_blocks; left > 0; --left, block += type.block_bytes) {
      for (int64_t group = 0; group < layout.groups(); ++group) add_group(block, group);
    }
  });

  parts_ = {.codes = Literal::of(codes), .scale = Literal::of(scales)};
  if (has_offsets) parts_.offset = Literal::of(offsets);
  if (reading == listed)
    parts_.table = Literal::of(tensor_of(DType::f32, {1, 1, 1 << bits_, 1}, layout.codes.levels));
}

Value CompressedWeights::add_to(Graph& graph) const {
  const auto constant = [&](const std::optional<Literal>& part) {
    return part ? std::optional(graph.constant(*part)) : std::nullopt;
  };
  const CompressedParts<Value> parts{.codes = graph.constant(parts_.codes),
                                     .table = constant(parts_.table),
                                     .scale = constant(parts_.scale),
                                     .offset = constant(parts_.offset)};
  const Extents matrix = {element_count(leading(shape_, -1)), shape_.back()};
  return reshape(dequantize({parts, matrix, bits_}), shape_of(shape_));
}

}  // namespace pippin::ggml
