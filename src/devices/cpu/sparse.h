#pragma once

// Products that skip the zeros among their weights. One format, `SparseChunk`, serves every
// pattern.

#include "devices/cpu/kernels.h"

namespace pippin::cpu {

/// The index to sparse matrices that are cut into the strips of `Packing`.
struct SparseStrips {
  /// In bytes: where each strip of each matrix starts, and then where the last ends.
  std::vector<int64_t> starts;
};

/// Whether the fusion is a matmul or a conv with enough zeros in its weights to gain from them.
bool prefers_sparse(const Machine& machine, const Fusion& fusion);

PackPlan plan_sparse(const Machine& machine, Value product);

void bind_sparse(const Binding& binding);

}  // namespace pippin::cpu
