#pragma once

// The passes that every model goes through, in order. Each returns a graph with the same inputs
// and outputs.

#include <functional>

#include "ir/graph.h"

namespace pippin {

/// Removes the rounding marks, so that f16 and bf16 values keep f32's precision between ops.
Graph drop_marks(const Graph& graph);

/// Moves matmuls, convs and max pooling from dequantised values to the 8-bit integers behind them.
/// It comes before `simplify`, which would turn small weights into floats.
Graph raise_quantized(Graph graph);

/// Folds constants and shape arithmetic, removes ops that do nothing, merges duplicates and drops
/// dead nodes. No result changes, and no large constant is expanded, widened or moved.
Graph simplify(Graph graph);

/// Evaluates arithmetic, reductions, concats and copying reshapes of large constants, unless the
/// result would take more memory than they do.
Graph precompute_weights(Graph graph);

/// Recognises what exporters spell out: softmax, the norms, GELU, SiLU, RoPE and attention. It
/// expects a simplified graph, and never looks through a rounding mark or a cast. What it raises
/// no longer rounds after each of its ops.
Graph raise_composites(Graph graph);

/// Decomposes each composite for which `is_supported` is false.
Graph expand(Graph graph, const std::function<bool(Value)>& is_supported);

/// Restates ops in the forms that `fuse` can join: every reduction runs along the last axis, a
/// matmul that is cut in half becomes two, and views move out from between elementwise ops.
Graph prepare_fusion(const Graph& source);

}  // namespace pippin
