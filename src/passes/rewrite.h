#pragma once

#include <functional>

#include "ir/graph.h"

namespace pippin {

/// Looks at a value, and returns what should take its place: something that it built from the
/// values before it, or null to keep it.
using Rule = std::function<Value(Value)>;

/// Copies `source` node by node, handing each copy to `rule`, which therefore sees operands that
/// are already rewritten. A replacement inherits the origins of what it replaces. Nodes that no
/// output needs are dropped, inputs and control ops excepted.
Graph rewrite(const Graph& source, const Rule& rule);
/// The same, but a graph in which there is nothing to replace or drop is not copied. To find that
/// out, `rule` first sees the nodes of the source, up to the first that it would replace.
Graph rewrite(Graph&& source, const Rule& rule);

/// Adds to `graph` the counterpart of a source node, given the counterparts of its operands.
using Builder = std::function<Value(Value source, Graph& graph, std::vector<Value> operands)>;

/// Copies `source` through `builder`, for a pass that has analysed it beforehand. Nodes that no
/// output needs are dropped.
Graph rebuild(const Graph& source, const Builder& builder);

/// What `rewrite` does with one node, for a builder whose rule depends on the source.
Value rewritten(Value source, Graph& graph, std::vector<Value> operands, const Rule& rule);

/// Applies `rule` over and over, until it replaces nothing.
Graph rewrite_fully(Graph graph, const Rule& rule);

}  // namespace pippin
