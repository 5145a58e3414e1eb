#pragma once

// Weights in ggml's blocks, packed from where they lie into strips of about the same size.

#include "devices/cpu/packing.h"
#include "ops/block_types.h"

namespace pippin::cpu {

/// A matmul's weights, if they are whole rows of constant `Blocks`, with the depth along those.
struct BlockView {
  /// Null too if the instruction set has no products of bytes.
  static std::optional<BlockView> of(const KernelSet& kernels, Value product);

  const ggml::ElementType* type;
  /// [matrices..., columns, a column as it is stored: bytes of blocks, or 16-bit floats].
  Literal stored;
};

PackPlan plan_blocks(const Machine& machine, const BlockView& view);

/// Where a strip begins, in bytes.
int64_t strip_offset(const BlockFormat& format, const Packing& packing, int64_t matrix,
                     int64_t strip);

}  // namespace pippin::cpu
