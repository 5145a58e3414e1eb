#pragma once

#include "ir/graph.h"
#include "ops/block_types.h"

namespace pippin {

/// The f32 elements [..., n] of one of ggml's block types, from u8 [..., n / block size, block
/// bytes]. As in ggml, a product with these as its constant weights may first round its other
/// factor to 8 bits, with a scale for every 32 elements.
///
/// The format may also be "f16" or "bf16", from that type [..., n], with n a multiple of 32. Where
/// ggml rounds the other factor to that type, a product may round both to 16-bit integers.
struct Blocks {
  static constexpr std::string_view kName = "blocks";
  static constexpr Arity kArity{1};

  static constexpr int64_t kMultiple = 32;

  std::string format;  ///< Such as "q4_K".

  Attributes attributes() { return {{"format", &format}}; }
  Type infer(const Typing& in) const;
  void evaluate(const Evaluation& e) const;

  const ggml::ElementType& element_type() const { return ggml::ElementType::named(format); }
};

}  // namespace pippin
