#pragma once

#include "ir/graph.h"

namespace pippin {

/// A matrix that is constant along each diagonal, as a view of a list of `rows` + `columns`
/// elements. The main diagonal is element `rows`, and those above it follow.
struct Diagonals {
  static constexpr std::string_view kName = "diagonals";
  static constexpr Arity kArity{1};

  Dim rows;

  Attributes attributes() { return {{"rows", &rows}}; }
  Type infer(const Typing& in) const;
  Layout view(const Layout& from, const Extents& to, const Bindings&) const;
};

/// What hides later keys from each query, when it is added to the scores. It takes memory only for
/// their sum, not their product.
Value causal_bias(Graph& graph, DType dtype, const Dim& queries, const Dim& keys);

}  // namespace pippin
