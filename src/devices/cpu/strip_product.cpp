#include "devices/cpu/strip_product.h"

#include "devices/cpu/block_args.h"
#include "devices/cpu/block_strips.h"
#include "devices/cpu/compressed_strips.h"
#include "devices/cpu/sparse.h"

namespace pippin::cpu {
namespace {

/// Expanding in registers is repeated for every few rows.
constexpr int64_t kOneTileRows = 6;

/// Has the register tile finish the sums, by adding nothing to them.
void finish(const KernelSet& kernels, DotArgs args) {
  args.tap_count = 0;
  args.weights = args.out;  // Any address will do, since none is read.
  args.accumulate = true;
  kernels.dot(DType::f32)(args);
}

}  // namespace

StripProduct strip_product(const KernelSet& kernels, const PackedWeights& weights, int64_t rows) {
  if (weights.sparse) {
    return [&](DotArgs args, int64_t matrix, int64_t strip) {
      args.weights =
          weights.data.get() + weights.sparse->starts[matrix * weights.packing.strips() + strip];
      kernels.sparse_dot(weights.packing.dtype)(args);
      finish(kernels, args);
    };
  }
  if (weights.blocks) {
    return [&](DotArgs args, int64_t matrix, int64_t strip) {
      args.weights =
          weights.data.get() + strip_offset(*weights.blocks, weights.packing, matrix, strip);
      kernels.blocks()->dot(*weights.blocks, args);
      finish(kernels, args);
    };
  }
  if (!weights.compressed || !weights.compressed->can_multiply() || rows > kOneTileRows) return {};
  return [&](const DotArgs& args, int64_t matrix, int64_t strip) {
    weights.compressed->multiply(kernels, weights.data.get(), matrix, strip, args);
    finish(kernels, args);
  };
}

}  // namespace pippin::cpu
