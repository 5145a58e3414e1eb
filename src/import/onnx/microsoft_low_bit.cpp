// Weights of a few bits, in blocks that share a scale. They stay packed behind `dequantize`.

#include <numeric>

#include "import/activations.h"
#include "import/onnx/microsoft.h"
#include "ops/dequantize.h"
#include "ops/ops.h"

namespace pippin::importer::onnx {
namespace {

int read_bits(OpReader& op) {
  const int64_t bits = op.integer("bits", 4);
  check(bits == 2 || bits == 4 || bits == 8, "expected bits to be 2, 4 or 8, but found {}", bits);
  return static_cast<int>(bits);
}

/// `Dequantize` takes f16 or f32.
Value read_scales(OpReader& op, size_t index) {
  const Value scales = op.source(index).value;
  return scales.dtype() == DType::bf16 ? widen(scales) : scales;
}

/// Integers of this shape, from bytes in which each run along the last axis starts a byte.
Value unpacked(Value bytes, int bits, const Shape& shape) {
  Compressed padded = Compressed::of(reshape(bytes, {-1}));
  padded.bits = bits;
  padded.shape = evaluate(shape, {});
  padded.shape[shape.size() - 1] = round_up(padded.shape.back(), 8 / bits);
  return narrow(dequantize(padded), -1, 0, shape.back());
}

/// The zero point of unsigned codes that come without one.
Value midpoints(Value scales, int bits) {
  return broadcast_to(scalar(scales.graph(), DType::u8, 1 << (bits - 1)), scales.shape());
}

/// The weights are [N, K], with K padded to whole blocks.
Value import_matmul_nbits(OpReader& op) {
  enum : uint8_t { kA, kCodes, kScales, kZeroPoints, kGroupIndex, kBias };
  op.ignore({"accuracy_level"});  // It permits narrower activations, and needn't be taken up.
  expect_default(op, "weight_prepacked");
  check(!op.has_input(kGroupIndex), "the input g_idx is not supported");
  const int64_t rows = positive_attribute(op, "N");
  const int64_t depth = positive_attribute(op, "K");
  const int64_t block = positive_attribute(op, "block_size");
  const int64_t blocks = (depth - 1) / block + 1;

  Compressed weights = Compressed::of(op.input(kCodes));
  check(weights.codes.dtype() == DType::u8, "expected bytes, but found {}", weights.codes.type());
  weights.shape = {rows, checked_mul(blocks, block)};
  weights.bits = read_bits(op);
  const Shape per_block{rows, blocks};
  weights.scale = within("scales", [&] { return reshape(read_scales(op, kScales), per_block); });
  weights.offset = within("zero_points", [&] {
    if (!op.has_input(kZeroPoints)) return midpoints(*weights.scale, weights.bits);
    const Value given = read_scales(op, kZeroPoints);
    return is_float(given.dtype()) ? reshape(given, per_block)
                                   : unpacked(given, weights.bits, per_block);
  });
  const Value matrix = transpose(narrow(widen(dequantize(weights)), 1, 0, depth));
  const Value y = matmul(op.input(kA), matrix);
  return op.has_input(kBias) ? y + op.input(kBias) : y;
}

/// One value for each block of an axis of `size`, repeated for blocks that divide that size.
Value in_equal_blocks(Value values, int axis, int64_t size, int64_t block) {
  check(values.dim(axis) == (size - 1) / block + 1,
        "expected a scale for each block of {}, but found {}", block, values.type());
  if (size <= block || size % block == 0) return values;
  const int64_t part = std::gcd(size, block);
  const Value column = unsqueeze(values, {axis + 1});
  Shape repeated = column.shape();
  repeated[axis + 1] = block / part;
  Shape merged = values.shape();
  merged[axis] = -1;
  return narrow(reshape(broadcast_to(column, repeated), merged), axis, 0, size / part);
}

/// The table is of 4-bit integers, or of bytes that hold several codes along the last axis.
Value read_table(OpReader& op) {
  enum : uint8_t { kData = 0, kScales = 2, kZeroPoints };
  const Value data = op.input(kData);
  const int axis = data.axis(op.integer("quantize_axis", 1));
  const int64_t block = op.integer("block_size", 128);
  check(block > 0, "expected block_size to be positive, but found {}", block);
  const Value scales = read_scales(op, kScales);
  Value zero_points = op.optional_input(kZeroPoints);
  check(is_integer(data.dtype()) && size_of(data.dtype()) == 1 && scales.rank() == data.rank(),
        "expected integer codes, and scales of their rank, but found {} and {}", data.type(),
        scales.type());

  Compressed table = Compressed::of(data);
  const int bits = read_bits(op);
  if (table.bits == 8) {
    table.bits = bits;
    table.shape[data.rank() - 1] *= 8 / bits;
    zero_points =
        zero_points ? unpacked(zero_points, bits, scales.shape()) : midpoints(scales, bits);
  }
  table.scale = in_equal_blocks(scales, axis, table.shape[axis], block);
  if (zero_points) table.offset = in_equal_blocks(zero_points, axis, table.shape[axis], block);
  return widen(dequantize(table));
}

/// An index that is out of range gives zeros.
Results import_gather_block_quantized(OpReader& op) {
  const Value table = read_table(op);
  const int axis = table.axis(op.integer("gather_axis", 0));
  const Value indices = cast(op.input(1), DType::i64);
  const auto length = static_cast<double>(table.dim(axis).value());
  const Value nearest = clamp(indices, -length, length - 1);
  Shape spread = indices.shape();
  spread.resize(indices.rank() + table.rank() - axis - 1, 1);
  const Value is_valid = reshape(apply(Fn::equal, indices, nearest), spread);
  return {{select(is_valid, gather(table, nearest, axis), scalar_like(table, 0)),
           op.source(2).declared}};
}

constexpr Rule kMicrosoftLowBitRules[] = {
    {"com.microsoft.GatherBlockQuantized", import_gather_block_quantized},
    {"com.microsoft.MatMulNBits", import_matmul_nbits},
};

}  // namespace

std::span<const Rule> microsoft_low_bit_rules() { return kMicrosoftLowBitRules; }

}  // namespace pippin::importer::onnx
