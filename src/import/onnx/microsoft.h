#pragma once

// The ops of the domain "com.microsoft", which ONNX Runtime's optimisers and quantisers write.

#include "import/onnx/op_reader.h"

namespace pippin::importer::onnx {

std::span<const Rule> microsoft_attention_rules();
std::span<const Rule> microsoft_layer_rules();
std::span<const Rule> microsoft_low_bit_rules();
std::span<const Rule> microsoft_quantized_rules();

/// An input that must have one of these ranks.
inline Value input_of_rank(OpReader& op, size_t index, std::initializer_list<int> ranks) {
  const Value x = op.input(index);
  check(std::ranges::count(ranks, x.rank()) > 0, "expected input {} to have rank {}, but found {}",
        index, joined(ranks, " or "), x.type());
  return x;
}

inline int64_t positive_attribute(OpReader& op, std::string_view name) {
  const int64_t value = op.attribute(name).integer();
  check(value > 0, "expected {} to be positive, but found {}", name, value);
  return value;
}

/// Refuses an attribute that asks for a variant which Pippin lacks.
inline void expect_default(OpReader& op, std::string_view name, int64_t value = 0) {
  check(op.integer(name, value) == value, "only {} = {} is supported", name, value);
}

}  // namespace pippin::importer::onnx
