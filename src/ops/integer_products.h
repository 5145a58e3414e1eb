#pragma once

// Matmul and conv on 8-bit integers, each less its zero point.
//
// The operands are the input, the weights, and the zero points of the one and of the other, which
// have its type and rank and broadcast to it. A result in i32 is exact, or wraps. One in f32 is at
// least as accurate as a product of floats.

#include "ops/sliding.h"

namespace pippin {

constexpr bool is_byte(DType dtype) { return dtype == DType::i8 || dtype == DType::u8; }

inline constexpr int64_t kLargestByteProduct = int64_t{255} * 255;

struct IntegerMatMul {
  static constexpr std::string_view kName = "integer_matmul";
  static constexpr Arity kArity{4};

  DType to = DType::i32;

  Attributes attributes() { return {{"to", &to}}; }
  Type infer(const Typing& in) const;
  Value decompose(std::span<const Value> in) const;
};

/// The padding is the input's zero point.
struct IntegerConv {
  static constexpr std::string_view kName = "integer_conv";
  static constexpr Arity kArity{4};

  Conv conv;
  DType to = DType::i32;

  Attributes attributes();
  Type infer(const Typing& in) const;
  Value decompose(std::span<const Value> in) const;
};

/// Integers, and what stands for zero among them: anything that broadcasts, or null for 0.
struct Codes {
  Value values;
  Value zero_point{};
};

/// It also takes vectors, as `matmul` does.
Value integer_matmul(const Codes& a, const Codes& b, DType to);
Value integer_conv(const Codes& x, const Codes& weights, const Conv& op, DType to);

inline bool is_integer_product(Value node) {
  return node.as<IntegerMatMul>() || node.as<IntegerConv>();
}

/// The geometry of a conv of either kind, or null.
inline const Conv* conv_of(Value node) {
  return node.as<IntegerConv>() ? &node.as<IntegerConv>()->conv : node.as<Conv>();
}

/// How many products each result of a matmul or a conv sums.
Dim depth_of(Value product);

}  // namespace pippin
