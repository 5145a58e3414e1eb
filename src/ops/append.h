#pragma once

#include "ir/graph.h"

namespace pippin {

/// Adds rows [batch, heads, count, size] to a cache [batch, heads, capacity, size], at a start of
/// its own for each entry of the batch. The rows from there up to `used` become zeros, so that none
/// of the first `used` is left undefined. The cache grows to `used` rows if it has fewer; if it
/// needn't, and nothing else needs the first operand, the CPU works in place.
///
/// It is an error if a start is negative, leaves a gap, or has the new rows end beyond `used`.
struct Append {
  static constexpr std::string_view kName = "append";
  static constexpr Arity kArity{3};

  Dim used;

  Attributes attributes() { return {{"used", &used}}; }
  Type infer(const Typing& in) const;
  Value decompose(std::span<const Value> in) const;
};

/// `starts` is i64 [batch].
inline Value append(Value cache, Value rows, Value starts, const Dim& used) {
  return cache.graph().add(Append{used}, {cache, rows, starts});
}

}  // namespace pippin
