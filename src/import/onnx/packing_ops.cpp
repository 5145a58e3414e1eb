// Ops on the bits that elements are stored in.

#include <bit>

#include "import/activations.h"
#include "import/onnx/op_reader.h"
#include "ops/axes.h"
#include "ops/ops.h"
#include "ops/reinterpret.h"

namespace pippin::importer::onnx {
namespace {

Results import_bit_cast(OpReader& op) {
  const DataType from = op.type_of(0);
  const DataType to(element_type(op.attribute("to").integer()));
  check(!from.small && !to.small, "it is not supported from {} to {}", from.name(), to.name());
  return {{reinterpret(cast(op.source(0).value, from.dtype), to.dtype), to}};
}

/// Numbers of `length` digits, with the least significant first.
class Positional {
 public:
  Positional(int64_t radix, int64_t length) : radix_(radix) {
    for (int64_t place = 1; std::ssize(places_) < length;) {
      places_.push_back(place);
      if (std::ssize(places_) < length) place = checked_mul(place, radix);
    }
  }

  /// Joins the i64 digits along the last axis, which zeros fill up to whole numbers.
  Value numbers(Value digits) const {
    const int64_t length = std::ssize(places_);
    Shape shape = digits.shape();
    shape.back() = ceil_div(digits.dim(-1), length);
    const Value filled =
        pad(digits, -1, 0, shape.back() * length - digits.dim(-1), scalar_like(digits, 0));
    shape.emplace_back(length);
    return reduce(Reduction::sum, reshape(filled, shape) * places(digits), {-1}, KeepDims::no);
  }

  /// The reverse: the first `count` digits.
  Value digits(Value numbers, const Dim& count) const {
    Shape shape = numbers.shape();
    shape.back() = shape.back() * std::ssize(places_);
    const Value all = apply(Fn::mod, unsqueeze(numbers, {-1}) / places(numbers),
                            dim_value(numbers.graph(), radix_));
    return narrow(reshape(all, shape), -1, 0, count);
  }

 private:
  Value places(Value like) const {
    return like.graph().constant(tensor_of(DType::i64, {std::ssize(places_)}, places_));
  }

  int64_t radix_;
  std::vector<int64_t> places_;
};

/// Codes are the digits of groups, whose bits follow one another through the words.
struct Grouping {
  explicit Grouping(OpReader& op) {
    check(op.has("bits") != op.has("radix") && op.has("radix") == op.has("group_size"),
          "expected either bits, or radix and group_size");
    const int64_t code_bits = op.integer("bits", 1);
    check(code_bits >= 1 && code_bits <= 8, "expected bits from 1 to 8, but found {}", code_bits);
    radix = op.integer("radix", int64_t{1} << code_bits);
    size = op.integer("group_size", 1);
    check(radix >= 2 && radix <= 256 && size > 0,
          "expected a radix from 2 to 256 and a positive group_size");
    int64_t combinations = 1;
    for (int64_t i = 0; i < size; ++i) combinations = checked_mul(combinations, radix);
    bits = std::bit_width(static_cast<uint64_t>(combinations - 1));
  }

  int64_t radix;
  int64_t size;
  int64_t bits;
};

int64_t word_bits(DataType type) {
  check(type == DType::u8 || type == DType::u32, "expected words of u8 or u32, but found {}",
        type.name());
  return 8 * size_of(type.dtype);
}

Value import_pack(OpReader& op) {
  const Grouping group(op);
  const int64_t axis = op.integer("axis", -1);
  const DataType word = op.data_type("output_type", DType::u8);
  const Value groups = Positional(group.radix, group.size)
                           .numbers(cast(move_axis(op.input(0), axis, -1), DType::i64));
  const Value bits = Positional(2, group.bits).digits(groups, groups.dim(-1) * group.bits);
  return move_axis(cast(Positional(2, word_bits(word)).numbers(bits), word.dtype), -1, axis);
}

Value import_unpack(OpReader& op) {
  const Grouping group(op);
  const int64_t axis = op.integer("axis", -1);
  const int64_t word = word_bits(op.type_of(0));
  const Value words = cast(move_axis(op.input(0), axis, -1), DType::i64);
  const Dim count = op.translation().sizes(reshape(op.input(1), {}))[0];
  const Dim used = ceil_div(count, group.size) * group.bits;
  op.graph().require({words.dim(-1), Requirement::Relation::equal, ceil_div(used, word),
                      "the number of words does not fit the count"});
  const Value groups = Positional(2, group.bits).numbers(Positional(2, word).digits(words, used));
  return move_axis(cast(Positional(group.radix, group.size).digits(groups, count), DType::u8), -1,
                   axis);
}

/// GGUF's blocks of 32 elements, as [blocks, bytes]. Each format ends with the codes.
class Blocks {
 public:
  static constexpr int64_t kElements = 32;

  explicit Blocks(Value bytes) : bytes_(bytes) {}

  Value integers(int64_t first, int64_t count) const {
    return cast(narrow(bytes_, 1, first, count), DType::i64);
  }
  Value half(int64_t first) const {
    return widen(
        reinterpret(cast(Positional(256, 2).numbers(integers(first, 2)), DType::u16), DType::f16));
  }
  /// The low halves of the last 16 bytes, and then their high halves.
  Value nibbles() const {
    const Value pairs = integers(bytes_.dim(1).value() - 16, 16);
    return concat({apply(Fn::mod, pairs, scalar_like(pairs, 16)), pairs / 16}, 1);
  }
  Value four_bits() const { return cast(nibbles(), DType::f32); }
  /// The fifth bits come just before the others.
  Value five_bits() const {
    const Value fifth = Positional(2, 8).digits(integers(bytes_.dim(1).value() - 20, 4), kElements);
    return cast(nibbles() + fifth * 16, DType::f32);
  }
  Value eight_bits() const {
    return cast(cast(slice(bytes_, 1, -kElements, {}), DType::i8), DType::f32);
  }
  Value looked_up(const std::vector<double>& table, Value codes) const {
    return gather(bytes_.graph().constant(tensor_of(DType::f32, {std::ssize(table)}, table)), codes,
                  0);
  }

 private:
  Value bytes_;
};

Value decode_iq4_nl(const Blocks& b) {
  return b.half(0) *
         b.looked_up({-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113},
                     b.nibbles());
}

Value decode_mxfp4(const Blocks& b) {
  std::vector<double> scales(256);
  for (int exponent = 0; exponent < 256; ++exponent)
    scales[exponent] = std::ldexp(1, exponent - 128);
  return b.looked_up(scales, b.integers(0, 1)) *
         b.looked_up({0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}, b.nibbles());
}

Results import_dequantize_packed(OpReader& op) {
  struct Format {
    int64_t bytes;
    Value (*decode)(const Blocks&);
  };
  const auto [bytes, decode] = choose<Format>(
      "format", op.attribute("format").string(),
      {{"gguf:q4_0", {18, [](const Blocks& b) { return b.half(0) * (b.four_bits() - 8); }}},
       {"gguf:q4_1", {20, [](const Blocks& b) { return b.half(0) * b.four_bits() + b.half(2); }}},
       {"gguf:q5_0", {22, [](const Blocks& b) { return b.half(0) * (b.five_bits() - 16); }}},
       {"gguf:q5_1", {24, [](const Blocks& b) { return b.half(0) * b.five_bits() + b.half(2); }}},
       {"gguf:q8_0", {34, [](const Blocks& b) { return b.half(0) * b.eight_bits(); }}},
       {"gguf:q8_1", {36, [](const Blocks& b) { return b.half(0) * b.eight_bits(); }}},
       {"gguf:iq4_nl", {18, decode_iq4_nl}},
       {"gguf:mxfp4", {17, decode_mxfp4}}});
  const Extents shape = op.attribute("shape").integers();
  check(!shape.empty() && shape.back() % Blocks::kElements == 0,
        "expected the shape to end in a multiple of {}, but found {}", Blocks::kElements, shape);
  check(op.type_of(0) == DType::u8, "expected bytes, but found {}", op.input(0).type());
  const Value y =
      decode(Blocks(reshape(op.input(0), {element_count(shape) / Blocks::kElements, bytes})));
  const DType dtype = op.data_type("output_dtype", DType::f32).dtype;
  return {{cast(reshape(y, shape_of(shape)), widened(dtype)), dtype}};
}

constexpr Rule kPackingRules[] = {
    {"BitCast", import_bit_cast},
    {"DequantizePacked", import_dequantize_packed},
    {"Pack", import_pack},
    {"Unpack", import_unpack},
};

}  // namespace

std::span<const Rule> packing_rules() { return kPackingRules; }

}  // namespace pippin::importer::onnx
