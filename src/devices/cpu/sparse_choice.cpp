// Whether skipping zeros pays. A cost is the cycles that one core takes for 64 weights, as fitted
// to Zen 4 with AVX-512.

#include <cmath>

#include "devices/cpu/depthwise.h"
#include "devices/cpu/sparse.h"
#include "devices/cpu/sparse_source.h"
#include "devices/cpu/winograd.h"
#include "devices/cpu/word_packing.h"
#include "ops/matmul.h"
#include "ops/sliding.h"

namespace pippin::cpu {
namespace {

/// Anything smaller is over too soon to gain, or is mostly the transposing of its rows and sums.
constexpr int64_t kFewestWeights = 8192;
constexpr int64_t kLeastDepth = 64;
constexpr int64_t kFewestSparseColumns = 32;
/// What a number of rows that varies is taken to be. Sparse weights gain less here than at one row
/// or at many.
constexpr double kVaryingRows = 32;
/// Weights that are larger come from L3 or memory on each run.
constexpr int64_t kCachedBytes = 1 << 20;

/// How many rows share each matrix of weights, in one section of a `Product`.
double rows_of(Value product, const Packing& packing) {
  const Shape& shape = product.shape();
  const auto first = product.as<Conv>()     ? shape.begin() + 2
                     : packing.matrices > 1 ? shape.end() - 2
                                            : shape.begin();
  const auto sizes = static_extents(Shape(first, shape.end() - (product.as<Conv>() ? 0 : 1)));
  return sizes ? static_cast<double>(element_count(*sizes)) : kVaryingRows;
}

double reading_cost(const Packing& packing, double bytes) {
  return bytes / (packing.bytes() > kCachedBytes ? 8 : 32);
}

double dense_cost(const Machine& machine, Value product, const SparseSource& source, double rows) {
  constexpr double kExpanding = 40;
  if (source.mask) return kExpanding + 4 * rows;
  const double speedup = prefers_winograd(product)                       ? 2.5
                         : float_arithmetic(machine) == Arithmetic::bf16 ? 2
                                                                         : 1;
  const auto bytes = static_cast<double>(64 * size_of(source.packing.dtype));
  return std::max(4 * rows / speedup, reading_cost(source.packing, bytes));
}

double sparse_cost(const Packing& packing, double rows, double density) {
  const double nonzeros = 64 * density;
  if (rows <= 12) {
    const double vectors = std::max(nonzeros / 16 + 0.5, 1.0);
    const auto size = static_cast<double>(size_of(packing.dtype));
    return std::max(2 + vectors * (2.5 + 2.5 * rows), reading_cost(packing, nonzeros * (size + 1)));
  }
  const double bands = std::ceil(rows / 64);
  const double vectors = std::ceil(rows / 16) / bands;
  const double transposing = 320.0 / static_cast<double>(std::min(packing.columns, kStripColumns)) +
                             640.0 / static_cast<double>(packing.depth);
  return bands * (25 + vectors * transposing + nonzeros * std::max(1.4 * vectors, 2.5));
}

bool gains_from_zeros(const Machine& machine, Value product) {
  if (!(product.as<MatMul>() || product.as<Conv>()) || is_depthwise(product)) return false;
  const auto source = SparseSource::of(product);
  if (!source) return false;
  const Packing& packing = source->packing;
  if (packing.depth * packing.columns < kFewestWeights || packing.depth < kLeastDepth ||
      packing.columns < kFewestSparseColumns)
    return false;
  const double rows = rows_of(product, packing);
  return sparse_cost(packing, rows, source->density()) <
         dense_cost(machine, product, *source, rows);
}

}  // namespace

bool prefers_sparse(const Machine& machine, const Fusion& fusion) {
  return !fusion.anchors.empty() && std::ranges::all_of(fusion.anchors, [&](Value product) {
    return gains_from_zeros(machine, product);
  });
}

}  // namespace pippin::cpu
