#include "passes/recompute.h"

#include <algorithm>
#include <numeric>

#include "passes/differentiate.h"
#include "passes/rewrite.h"

namespace pippin {
namespace {

/// A segment may hold the activations over each of these.
constexpr std::array<int64_t, 10> kDivisors = {2, 3, 4, 5, 6, 8, 12, 16, 24, 48};

/// By node: whether it belongs to a gradient, or follows from one.
std::vector<bool> late_nodes(const Graph& graph) {
  std::vector<bool> is_late(graph.size());
  for (const Value node : graph.nodes()) {
    const auto late = [&](Value operand) -> bool { return is_late[operand->id]; };
    is_late[node->id] =
        !node->operands.empty() && (is_backward(node) || std::ranges::any_of(node->operands, late));
  }
  return is_late;
}

/// The value whose memory `value` is in.
Value owner_of(Value value) {
  while (value->op.is_view()) value = value.operand(0);
  return value;
}

int64_t bytes_of(Value value) {
  if (value->operands.empty()) return 0;
  return element_count(value.shape()).value() * size_of(value.dtype());
}

/// In bytes, by node.
struct Footprint {
  Footprint(const Graph& graph, const std::vector<Fusion>& fusions)
      : kept(graph.size()), crossing(graph.size() + 1) {
    const std::vector<bool> is_late = late_nodes(graph);
    for (const Fusion& fusion : fusions) {
      if (std::ranges::none_of(fusion.nodes(), [&](Value x) -> bool { return is_late[x->id]; }))
        continue;
      for (const Value read : fusion.reads) {
        if (const Value owner = owner_of(read); !is_late[owner->id])
          kept[owner->id] = bytes_of(owner);
      }
    }
    std::vector<int> last_use(graph.size());
    for (const Value node : graph.nodes()) {
      if (is_late[node->id]) continue;
      for (const Value operand : node->operands) last_use[owner_of(operand)->id] = node->id;
    }
    for (const Value node : graph.nodes()) {
      if (last_use[node->id] == 0) continue;
      crossing[node->id + 1] += bytes_of(node);
      crossing[last_use[node->id] + 1] -= bytes_of(node);
    }
    std::partial_sum(crossing.begin(), crossing.end(), crossing.begin());
  }

  /// From the end: each segment holds from half of `most` to all of it, and starts where least
  /// crosses.
  std::vector<int> starts_for(int64_t most) const {
    std::vector<int> starts;
    for (auto end = static_cast<int>(kept.size());;) {
      int best = end - 1;
      int64_t held = kept[best];
      int start = best - 1;
      for (; start >= 0 && (held + kept[start] <= most || held == 0); --start) {
        const bool is_short = held < most / 2 || held == 0;
        held += kept[start];
        if (is_short || crossing[start] <= crossing[best]) best = start;
      }
      if (start < 0) return starts;
      starts.insert(starts.begin(), end = best);
    }
  }

  std::vector<int64_t> kept;      // Its result, if backward kernels read that.
  std::vector<int64_t> crossing;  // What forward nodes from it on read of those before it.
};

}  // namespace

std::vector<Recomputation> Recomputation::plans(const Graph& graph,
                                                const std::vector<Fusion>& fusions) {
  const Footprint footprint(graph, fusions);
  const int64_t total = std::reduce(footprint.kept.begin(), footprint.kept.end());
  std::vector<Recomputation> found;
  for (const int64_t divisor : kDivisors) {
    std::vector<int> starts = footprint.starts_for(total / divisor);
    if (!starts.empty() && (found.empty() || found.back().starts_ != starts))
      found.push_back({graph, std::move(starts)});
  }
  return found;
}

std::vector<bool> Recomputation::dropped_nodes(const std::vector<bool>& is_late) const {
  const auto segment_of = [&](Value node) { return std::ranges::upper_bound(starts_, node->id); };
  std::vector<bool> is_dropped(graph_->size());
  for (const Value node : graph_->nodes()) {
    if (is_late[node->id]) continue;
    is_dropped[node->id] =
        !node->operands.empty() && !node->op.flags().impure && node->id < starts_.back();
    for (const Value operand : node->operands) {
      const Value owner = owner_of(operand);
      if (segment_of(owner) != segment_of(node)) is_dropped[owner->id] = false;
    }
  }
  return is_dropped;
}

Graph Recomputation::build() const {
  const std::vector<bool> is_late = late_nodes(*graph_);
  std::vector<bool> is_pending = dropped_nodes(is_late);
  std::vector<Value> copies(graph_->size());
  std::vector<Value> for_late(graph_->size());  // What late nodes read in place of each.

  const auto add = [&](Value node, Graph& graph, const std::vector<Value>& counterparts) {
    std::vector<Value> operands;
    for (const Value operand : node->operands) operands.push_back(counterparts[operand->id]);
    graph.set_origins(node->origins);
    return graph.add(node->op, std::move(operands));
  };
  const auto compute_again = [&](Value user, Graph& graph) {
    std::set<int> needed;
    for (std::vector<Value> open = user->operands; !open.empty();) {
      const Value next = open.back();
      open.pop_back();
      if (!is_pending[next->id]) continue;
      is_pending[next->id] = false;
      needed.insert(next->id);
      open.insert(open.end(), next->operands.begin(), next->operands.end());
    }
    for (const int id : needed) for_late[id] = add(graph_->nodes()[id], graph, for_late);
  };
  return rebuild(*graph_, [&](Value node, Graph& graph, const std::vector<Value>&) {
    if (is_late[node->id]) compute_again(node, graph);
    return copies[node->id] = for_late[node->id] =
               add(node, graph, is_late[node->id] ? for_late : copies);
  });
}

}  // namespace pippin
