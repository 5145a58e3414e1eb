#include "passes/hasten.h"

#include <algorithm>

#include "ops/reductions.h"

namespace pippin {
namespace {

constexpr int kAnyTime = -1;

/// By node: whether it is light, and so is all that follows from it.
std::vector<bool> endings_of(const Graph& graph) {
  std::vector<bool> is_ending(graph.size(), true);
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    const Op& op = (*node)->op;
    const bool is_light =
        op.flags().elementwise || op.is_view() || node->as<Reduce>() || (*node)->operands.empty();
    if (is_light && is_ending[(*node)->id]) continue;
    is_ending[(*node)->id] = false;
    for (const Value operand : (*node)->operands) is_ending[operand->id] = false;
  }
  return is_ending;
}

}  // namespace

Graph hasten_endings(const Graph& graph) {
  // A node's turn is the id of the last node that it waits for and that stays where it is.
  const std::vector<bool> is_ending = endings_of(graph);
  std::vector<int> turns(graph.size(), kAnyTime);
  for (const Value node : graph.nodes()) {
    int& turn = turns[node->id];
    if (!is_ending[node->id] && !node->operands.empty()) turn = node->id;
    for (const Value operand : node->operands) turn = std::max(turn, turns[operand->id]);
  }
  // One that waits for none goes with its first user.
  const std::vector<std::vector<Value>> users = users_of(graph);
  for (auto id = static_cast<int>(graph.size()) - 1; id >= 0; --id) {
    if (turns[id] != kAnyTime || graph.nodes()[id].as<Input>()) continue;
    turns[id] = static_cast<int>(graph.size());
    for (const Value user : users[id]) turns[id] = std::min(turns[id], turns[user->id]);
  }
  std::vector<Value> order = graph.nodes();
  std::ranges::stable_sort(order, {}, [&](Value node) { return turns[node->id]; });

  Graph result;
  for (const Requirement& requirement : graph.requirements()) result.require(requirement);
  std::vector<Value> copies(graph.size());
  for (const Value node : order) {
    std::vector<Value> operands;
    for (const Value operand : node->operands) operands.push_back(copies[operand->id]);
    result.set_origins(node->origins);
    copies[node->id] = result.add(node->op, std::move(operands));
  }
  for (const Output& output : graph.outputs()) result.output(output.name, copies[output.value->id]);
  return result;
}

}  // namespace pippin
