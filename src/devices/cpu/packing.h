#pragma once

#include <memory>
#include <optional>

#include "devices/cpu/machine.h"
#include "runtime/weight_store.h"

namespace pippin::cpu {

/// Columns in a strip: the width of the AVX-512 tile, and a multiple of every other.
inline constexpr int64_t kStripColumns = 64;

/// The layout of the right-hand side of a product. Each matrix is cut into strips of columns, and
/// each strip is stored by rows, so a kernel reads it in one forward sweep. The last strip is
/// padded with zeros to whole vectors. Elements keep their type: f16 and bf16 are widened as they
/// are read.
struct Packing {
  DType dtype;
  int64_t matrices;
  int64_t depth;
  int64_t columns;
  /// Unless it is f32, the elements are words of narrow factors: see `word_packing.h`.
  Arithmetic arithmetic = Arithmetic::f32;

  int64_t strips() const { return ceil_div(columns, kStripColumns); }
  int64_t strip_columns(int64_t strip) const {
    return std::min(kStripColumns, columns - strip * kStripColumns);
  }
  int64_t strip_pitch(int64_t strip) const { return round_up(strip_columns(strip), kMaxLanes); }
  /// In bytes.
  int64_t strip_offset(int64_t matrix, int64_t strip) const {
    return (matrix * round_up(columns, kMaxLanes) + strip * kStripColumns) * depth * size_of(dtype);
  }
  int64_t bytes() const { return strip_offset(matrices, 0); }
};

/// Weights seen as [matrix axes..., depth axes..., columns].
struct WeightView {
  TensorView view;
  int matrix_axes;

  /// From the weights operand of a matmul or a conv.
  static WeightView of(Value product, const TensorView& weights);
  Packing packing() const;
};

void pack_strip(const KernelSet& kernels, const WeightView& weights, int64_t matrix, int64_t strip,
                std::byte* packed);

class CompressedStrips;
struct SparseStrips;
struct BlockFormat;

struct PackedWeights {
  Packing packing;
  std::shared_ptr<const std::byte> data{};
  /// If set, the data is still compressed, and this expands it to what `packing` describes.
  std::shared_ptr<const CompressedStrips> compressed{};
  /// If set, the data holds only the nonzeros of what `packing` describes.
  std::shared_ptr<const SparseStrips> sparse{};
  /// If set, the data is strips of blocks in this format.
  std::shared_ptr<const BlockFormat> blocks{};

  /// Of the data.
  int64_t bytes() const;
};

/// The constant that a product's weights are a view of, perhaps widened from f16 or bf16.
std::optional<Literal> constant_weights(Value product);

/// Weights that lack only their data, and the request for that.
struct PackPlan {
  PackedWeights weights;
  PackRequest request;
};

/// For a node that has a `CompressedView`, or a product with `constant_weights`.
PackPlan plan_strips(const Machine& machine, Value node);

/// Packs the weights, or finds them packed already.
std::vector<PackedWeights> pack_constants(std::span<const PackPlan> plans);

}  // namespace pippin::cpu
