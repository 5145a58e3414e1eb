#pragma once

// Which nodes can read a compressed constant without its being expanded first, and how they see it.

#include "ops/dequantize.h"

namespace pippin::cpu {

/// The elements of a `Dequantize` as matrices. Strides and offsets count its elements.
///
/// Which block an element lies in, along any axis, follows from its row alone or from its column
/// alone. So its place in a table or among the scales is the sum of a term for each.
struct CompressedView {
  /// What a node reads of a compressed constant, perhaps through views and casts: the weights of a
  /// product, a gather's table with a row for each slice, or for a `Dequantize`, all of itself.
  static std::optional<CompressedView> of(Value node);

  Value source;
  int64_t origin = 0;
  Layout rows{};
  Layout columns{};  ///< Of one matrix after another.
  int64_t matrices = 1;
  bool is_rounded = false;  ///< Whether f32 elements pass through f16 on their way.
};

/// The offset of each element of a layout, in row-major order.
std::vector<int64_t> offsets_in(const Layout& layout, int64_t origin);

/// Whether the node takes this operand in ahead of time, as part of its `CompressedView`.
bool reads_compressed(Value node, size_t operand);

/// The elements of each of the source's operands, dense. One that is compressed itself is expanded.
std::vector<Literal> operand_literals(const CompressedView& view);

}  // namespace pippin::cpu
