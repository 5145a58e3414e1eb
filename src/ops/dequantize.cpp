#include "ops/dequantize.h"

#include <bit>

#include "ir/typing.h"
#include "ops/integer_products.h"

namespace pippin {
namespace {

bool is_scale(DType dtype) { return dtype == DType::f16 || dtype == DType::f32; }

Extents fixed_shape(const Typing& in, const Type& part) {
  in.require(is_byte(part.dtype) || is_scale(part.dtype), "expected i8, u8, f16 or f32");
  const auto shape = static_extents(part.shape);
  in.require(shape.has_value(), "the sizes must be fixed");
  return *shape;
}

int64_t byte_count(const Typing& in, const Type& part) {
  return element_count(fixed_shape(in, part)) * size_of(part.dtype);
}

void require_blocks(const Typing& in, std::string_view part, const Extents& blocks,
                    const Extents& shape) {
  bool divides = blocks.size() == shape.size();
  for (size_t axis = 0; divides && axis < shape.size(); ++axis) {
    divides = shape[axis] == 0 || (blocks[axis] > 0 && shape[axis] % blocks[axis] == 0);
  }
  in.require(divides, text("the {} must cut {} into equal blocks", part, shape));
}

/// The shape of the codes, if the mask left none out.
Extents code_shape(const Dequantize& op, int64_t vector) {
  Extents shape = op.shape;
  if (vector > 1) shape[op.vector_axis] /= vector;
  return shape;
}

/// Checks a table, and returns how many elements each code stands for.
int64_t vector_size(const Dequantize& op, const Typing& in, const Type& table) {
  const Extents sizes = fixed_shape(in, table);
  const size_t rank = op.shape.size();
  in.require(in[0].dtype == DType::u8, "a table needs unsigned codes");
  in.require(sizes.size() == rank + 2, "the table must have two more axes than the result");
  in.require(sizes[rank] == 1 << op.bits,
             text("codes of {} bits need a table of {} entries", op.bits, 1 << op.bits));
  const int64_t vector = sizes.back();
  in.require(vector == 1 || (vector > 1 && static_cast<size_t>(op.vector_axis) < rank &&
                             op.shape[op.vector_axis] % vector == 0),
             "the table's vectors must fill the vector axis");
  require_blocks(in, "table", leading(sizes, -2), code_shape(op, vector));
  return vector;
}

/// For each place that a code could have: where it is among the codes, or -1.
std::vector<int64_t> positions_under(const BitStream& mask, int64_t places) {
  std::vector<int64_t> positions(places);
  int64_t next = 0;
  for (int64_t place = 0; place < places; ++place) {
    positions[place] = mask.read(place, 1) != 0 ? next++ : -1;
  }
  return positions;
}

}  // namespace

Type Dequantize::infer(const Typing& in) const {
  in.require(std::ssize(in) == 1 + has_mask + has_table + has_scale + has_offset &&
                 (has_scale || !has_offset),
             "the number of operands is wrong");
  const auto [codes, mask, table, scale, offset] = parts(in);
  const int64_t code_bytes = byte_count(in, codes);
  in.require(is_byte(codes.dtype) ? bits >= 1 && bits <= 8 : bits == 8 * size_of(codes.dtype),
             text("the codes cannot have {} bits", bits));
  const int64_t places = element_count(shape) / (table ? vector_size(*this, in, *table) : 1);
  if (mask) {
    in.require(mask->dtype == DType::u8 && byte_count(in, *mask) == ceil_div(places, 8),
               text("expected a mask of {} bits", places));
  } else {
    in.require(code_bytes == ceil_div(places * bits, 8),
               text("expected {} codes of {} bits", places, bits));
  }
  if (scale) {
    in.require(is_scale(scale->dtype), "the scale is not f16 or f32");
    require_blocks(in, "scale", fixed_shape(in, *scale), shape);
  }
  if (offset) {
    in.require(fixed_shape(in, *offset) == fixed_shape(in, *scale),
               "the offset and the scale differ in shape");
  }
  return {scale.value_or(table.value_or(codes)).dtype, shape_of(shape)};
}

int64_t Dequantize::block_of(const Extents& index, const Extents& parameter_shape) const {
  int64_t block = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t blocks = parameter_shape[axis];
    if (blocks > 1) block = block * blocks + index[axis] / (shape[axis] / blocks);
  }
  return block;
}

void Dequantize::evaluate(const Evaluation& e) const {
  std::vector<Tensor> dense;
  for (const TensorView& operand : e.operands) dense.push_back(Tensor::copy_of(operand));
  const CompressedParts<Tensor> given = parts(dense);
  const int64_t vector = given.table ? given.table->shape().back() : 1;
  const Extents places = code_shape(*this, vector);
  const Extents place_strides = dense_strides(places);
  const BitStream codes(given.codes);
  std::vector<int64_t> positions;
  if (given.mask) {
    const BitStream mask(*given.mask);
    check_code_count(codes, bits, mask.ones(element_count(places)));
    positions = positions_under(mask, element_count(places));
  }

  const auto element = [](const Tensor& part, int64_t at) {
    return read_as<float>(part.dtype(), part.data(), at);
  };
  const auto decoded = [&](const Extents& index, int64_t position) {
    if (is_float(given.codes.dtype())) return element(given.codes, position);
    const int64_t code = codes.read(position * bits, bits);
    if (given.table) {
      const int64_t entry = (block_of(index, given.table->shape()) << bits) + code;
      return element(*given.table, entry * vector + (vector > 1 ? index[vector_axis] % vector : 0));
    }
    const bool is_negative = given.codes.dtype() == DType::i8 && code >> (bits - 1) != 0;
    return static_cast<float>(is_negative ? code - (int64_t{1} << bits) : code);
  };
  const auto scaled = [&](const Extents& index, float value) {
    if (!given.scale) return value;
    const int64_t block = block_of(index, given.scale->shape());
    if (given.offset) {
      value -= element(*given.offset, block);
      if (given.offset->dtype() == DType::f16 && e.result.dtype == DType::f16)
        value = static_cast<float>(Half(value));
    }
    return value * element(*given.scale, block);
  };

  int64_t next = 0;
  for_each_index(shape, [&](const Extents& index) {
    Extents place = index;
    if (vector > 1) place[vector_axis] /= vector;
    int64_t position = offset_of(place, place_strides);
    if (given.mask) position = positions[position];
    write_as(e.result.dtype, e.result.data, next++,
             position < 0 ? 0.0F : scaled(index, decoded(index, position)));
  });
}

Compressed Compressed::of(Value value) {
  if (const auto* op = value.as<Dequantize>()) {
    return {op->parts(value->operands), op->shape, op->bits, op->vector_axis};
  }
  const auto shape = static_extents(value.shape());
  check(shape.has_value(), "expected a constant, but found {}", value.type());
  return {{value}, *shape, static_cast<int>(8 * size_of(value.dtype()))};
}

Value dequantize(const Compressed& tensor) {
  std::vector<Value> operands{tensor.codes};
  const auto take = [&](const std::optional<Value>& part) {
    if (part) operands.push_back(*part);
    return part.has_value();
  };
  const Dequantize op{tensor.shape,       tensor.bits,        tensor.vector_axis, take(tensor.mask),
                      take(tensor.table), take(tensor.scale), take(tensor.offset)};
  return tensor.codes.graph().add(op, std::move(operands));
}

Type Extract::infer(const Typing& in) const {
  in.require(in[0].shape == in[1].shape, "the mask has another shape");
  in.require(count >= 0, "the count is negative");
  return {in[0].dtype, {count}};
}

void Extract::evaluate(const Evaluation& e) const {
  const TensorView& x = e.operands[0];
  const TensorView& mask = e.operands[1];
  const int64_t size = size_of(x.dtype);
  int64_t found = 0;
  for_each_index(x.shape, [&](const Extents& index) {
    if (read_as<double>(mask.dtype, mask.data, offset_of(index, mask.strides)) == 0) return;
    if (found < count) {
      std::memcpy(static_cast<std::byte*>(e.result.data) + found * size,
                  static_cast<const std::byte*>(x.data) + offset_of(index, x.strides) * size, size);
    }
    ++found;
  });
  check(found == count, "expected the mask to keep {} elements, but it keeps {}", count, found);
}

int64_t BitStream::ones(int64_t count) const {
  int64_t total = 0;
  for (int64_t first = 0; first < count; first += 32) {
    total += std::popcount(read(first, static_cast<int>(std::min<int64_t>(count - first, 32))));
  }
  return total;
}

void check_code_count(const BitStream& codes, int bits, int64_t count) {
  check(count * bits <= codes.size(), "the mask keeps {} elements, but only {} are given", count,
        codes.size() / bits);
}

}  // namespace pippin
