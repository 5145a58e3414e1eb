#pragma once

// Ways to arrange elements that both formats have.

#include "import/translation.h"

namespace pippin::importer {

/// A matrix whose rows are indexed by the axes before `axis`, which may also equal the rank.
Value flatten(Value x, int64_t axis);

/// The axes whose size is known to be 1.
std::vector<int64_t> unit_axes(Value x);

/// NumPy's `tile`, with one count for each axis.
Value tile(Value x, const std::vector<Dim>& repeats);

/// As NumPy's `pad` calls them.
enum class Border : uint8_t { constant, edge, reflect, wrap };

/// Extends one axis at both ends, or crops it where an amount is negative.
Value extend(Value x, int64_t axis, const Dim& before, const Dim& after, Border border, Value fill);

/// Whether a channel's index is (position in the block, depth) or (depth, position in the block).
enum class BlockOrder : bool { depth_last, depth_first };

/// [n, c · block², h, w] to [n, c, h · block, w · block].
Value depth_to_space(Value x, int64_t block, BlockOrder order);
Value space_to_depth(Value x, int64_t block, BlockOrder order);

/// Reverses the first `lengths[i]` steps of sequence i, and leaves the rest.
Value reverse_sequences(Value x, Value lengths, int64_t batch_axis, int64_t time_axis);

/// A reshape to the sizes in a tensor, of which one may be -1. `zero(axis, rank)` is the size that
/// a 0 stands for.
Value reshape_by(Translation& translation, Value x, Value sizes,
                 const std::function<Dim(int64_t, int64_t)>& zero);

/// NumPy's `arange`.
Value arange(Translation& translation, Value start, Value stop, Value step);

}  // namespace pippin::importer
