#pragma once

// What each op's parameters mean. They are those of the test classes of `test-backend-ops`.

#include <functional>

#include "tools/ops/case_graph.h"
#include "tools/ops/parameters.h"

namespace pippin::cases {

using ggml::ElementType;
using ggml::PerAxis;
using Ref = CaseGraph::Ref;
using Builder = std::function<void(CaseGraph&, Parameters&)>;
using Builders = std::map<std::string_view, Builder>;

/// Products, attention and sliding windows.
void add_layers(Builders& all);
/// Mixtures of experts and gated delta nets.
void add_hybrids(Builders& all);

inline const ElementType& f32() { return ElementType::named("f32"); }
inline const ElementType& i32() { return ElementType::named("i32"); }
inline int64_t param_of(float real) { return std::bit_cast<int32_t>(real); }

inline PerAxis times(PerAxis ne, const PerAxis& factors) {
  for (size_t axis = 0; axis < ne.size(); ++axis) ne[axis] = checked_mul(ne[axis], factors[axis]);
  return ne;
}

/// The pair of factors by which a case repeats along the two outer axes.
inline PerAxis outer(const PerAxis& pair) { return {1, 1, pair[0], pair[1]}; }

inline Fill rows_below(int64_t count, Fill::Kind kind = Fill::Kind::indices) {
  return {kind, 0, static_cast<double>(count)};
}

inline int64_t chain_length(Parameters& given, std::string_view key) {
  constexpr int64_t kMaxChain = 16;
  const int64_t length = given.integer(key);
  check(length <= kMaxChain, "{} is {}, but may be {} at most", key, length, kMaxChain);
  return length;
}

/// A leaf that has the sizes `ne` once it is permuted by `axes`.
inline Ref permuted_leaf(CaseGraph& graph, const ElementType& type, const PerAxis& ne,
                         const PerAxis& axes, Fill fill = {}) {
  PerAxis stored{};
  for (size_t axis = 0; axis < ne.size(); ++axis) stored[axis] = ne[axes[axis] % 4];
  return graph.permute(graph.leaf(type, stored, fill), axes);
}

}  // namespace pippin::cases
