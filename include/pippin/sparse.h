#pragma once

// Layers with sparse weights. docs/functions.md says when they are faster than dense ones.

#include "pippin/nn.h"

namespace pippin::nn {

/// A constant weight, given by its entries. It borrows them, and a layer checks and copies them.
/// Entries may come in any order, and those at one place add up.
struct SparseMatrix {
  enum class Format : uint8_t { coo, csr };

  Format format;
  /// A row is an index along the first axis, and a column counts through all the others.
  Extents shape;
  /// Integers. For `coo`, each entry's row. For `csr`, how many entries come before each row, and
  /// then how many there are.
  TensorView rows;
  TensorView columns;  ///< Integers: each entry's column.
  TensorView values;   ///< f16 stays f16, and any other type becomes f32.
};

PIPPIN_API Array linear(const Array& x, const SparseMatrix& weight,
                        const std::optional<Array>& bias = {});
PIPPIN_API Array conv1d(const Array& x, const SparseMatrix& weight,
                        const std::optional<Array>& bias = {}, const ConvOptions& options = {});
PIPPIN_API Array conv2d(const Array& x, const SparseMatrix& weight,
                        const std::optional<Array>& bias = {}, const ConvOptions& options = {});
PIPPIN_API Array conv3d(const Array& x, const SparseMatrix& weight,
                        const std::optional<Array>& bias = {}, const ConvOptions& options = {});

}  // namespace pippin::nn
