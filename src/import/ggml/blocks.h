#pragma once

// Between elements and the form in which ggml stores them. For a plain type the two are the same.
// For a block type, elements [..., n] are stored as u8 [..., n / block size, block bytes].

#include "ops/block_types.h"
#include "ops/dequantize.h"

namespace pippin::ggml {

/// The elements, by ops that run on any device. Floats and block types give f32 or wider.
Value decode(const ElementType& type, Value stored);

/// The stored form, by ops that run on any device. It quantises as ggml's reference code does.
/// Throws for the types whose quantisers are a search: the K types, IQ4_XS and the opaque ones.
Value encode(const ElementType& type, Value elements);

/// Blocks that never change, rearranged into the parts of a `Dequantize`. They stay compressed, and
/// so reach the same kernels as the compressed weights of any other format.
class CompressedWeights {
 public:
  /// It keeps nothing of `stored`, whose last two axes must be dense.
  CompressedWeights(const ElementType& type, const TensorView& stored);

  /// Every graph that this is added to shares the parts, and what a device packs from them.
  Value add_to(Graph& graph) const;

 private:
  Extents shape_;
  int bits_;
  CompressedParts<Literal> parts_;
};

}  // namespace pippin::ggml
