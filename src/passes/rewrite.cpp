#include "passes/rewrite.h"

#include <algorithm>
#include <set>

#include "ir/prefetch.h"
#include "passes/probes.h"

namespace pippin {
namespace {

std::vector<bool> needed_nodes(const Graph& graph) {
  std::vector<bool> needed(graph.size());
  for (const Value input : graph.inputs()) needed[input->id] = true;
  for (const Output& output : graph.outputs()) needed[output.value->id] = true;
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    if (constexpr int kAhead = 12; (*node)->id >= kAhead)
      __builtin_prefetch(node[kAhead]->operands.data());
    // A control op may be needed for nothing but the symbols that it defines.
    if ((*node)->op.flags().control) needed[(*node)->id] = true;
    if (!needed[(*node)->id]) continue;
    for (const Value operand : (*node)->operands) needed[operand->id] = true;
  }
  return needed;
}

bool is_all_needed(const Graph& graph) {
  const std::vector<bool> needed = needed_nodes(graph);
  return std::find(needed.begin(), needed.end(), false) == needed.end();
}

/// Whether a rewrite would give the same graph. If not, it may gain nodes that nothing needs.
bool is_settled(Graph& graph, const Rule& rule) {
  const size_t size = graph.size();
  bool is_same = is_all_needed(graph);
  for (size_t id = 0; is_same && id < size; ++id) {
    prefetch_ahead(graph.nodes(), id);
    const Value node = graph.nodes()[id];
    graph.set_origins(without_probes(node->origins));
    const Value replacement = rule(node);
    is_same = (!replacement || replacement == node) && graph.size() == size;
  }
  graph.set_origins({});
  return is_same;
}

/// Hands `replacement` the origins of the nodes between `replaced` and the values that it uses.
void inherit_origins(Value replaced, Value replacement) {
  Graph& graph = replaced.graph();
  if (replacement->operands.empty()) return;
  graph.add_origins(replacement, replaced->origins);
  if (replacement->id < replaced->id) return;

  std::set<int> seen;
  for (size_t id = replaced->id + 1; id < graph.size(); ++id) {
    for (const Value operand : graph.nodes()[id]->operands) seen.insert(operand->id);
  }
  // The matched nodes are the ones that depend on those values. No pattern is deeper than this.
  constexpr int kMaxDepth = 8;
  const std::set<int> used = seen;
  std::set<int> matched;
  const auto visit = [&](const auto& self, Value value, int depth) -> bool {
    if (used.contains(value->id)) return true;
    if (depth == kMaxDepth || !seen.insert(value->id).second) return matched.contains(value->id);
    for (const Value operand : value->operands) {
      if (self(self, operand, depth + 1)) matched.insert(value->id);
    }
    return matched.contains(value->id);
  };
  visit(visit, replaced, 0);
  for (const int id : matched)
    graph.add_origins(replacement, without_probes(graph.nodes()[id]->origins));
}

Graph copy(const Graph& source, const Builder& builder) {
  Graph result;
  for (const Requirement& requirement : source.requirements()) result.require(requirement);
  const std::vector<bool> needed = needed_nodes(source);
  std::vector<Value> copies(source.size());
  for (const Value node : source.nodes()) {
    prefetch_ahead(source.nodes(), node->id);
    if (!needed[node->id]) continue;
    std::vector<Value> operands;
    for (const Value operand : node->operands) operands.push_back(copies[operand->id]);
    result.set_origins(without_probes(node->origins));
    copies[node->id] = builder(node, result, std::move(operands));
  }
  for (const Output& output : source.outputs())
    result.output(output.name, copies[output.value->id]);
  result.set_origins({});
  return result;
}

Value copy_node(Value source, Graph& graph, std::vector<Value> operands) {
  return carry_probes(source, graph.add(source->op, std::move(operands)));
}

Builder applying(const Rule& rule) {
  return [&rule](Value source, Graph& graph, std::vector<Value> operands) {
    return rewritten(source, graph, std::move(operands), rule);
  };
}

}  // namespace

Value rewritten(Value source, Graph& graph, std::vector<Value> operands, const Rule& rule) {
  const Value value = graph.add(source->op, std::move(operands));
  const Value replacement = rule(value);
  if (!replacement || replacement == value) return carry_probes(source, value);
  inherit_origins(value, replacement);
  return carry_probes(source, replacement);
}

Graph rebuild(const Graph& source, const Builder& builder) {
  Graph graph = copy(source, builder);
  if (is_all_needed(graph)) return graph;
  return copy(graph, copy_node);
}

Graph rewrite(const Graph& source, const Rule& rule) { return rebuild(source, applying(rule)); }

Graph rewrite(Graph&& source, const Rule& rule) {
  return is_settled(source, rule) ? std::move(source) : rewrite(source, rule);
}

Graph rewrite_fully(Graph graph, const Rule& rule) {
  for (bool changed = true; std::exchange(changed, false) && !is_settled(graph, rule);) {
    graph = copy(graph, applying([&](Value value) {
                   const Value replacement = rule(value);
                   changed |= replacement && replacement != value;
                   return replacement;
                 }));
  }
  return graph;
}

}  // namespace pippin
