// Nodes are visited from last to first, and each may join the kernel of its earliest user. A kernel
// runs at the place of its last node, so every other user runs later and can read a stored copy:
// no choice made here can form a cycle.

#include "passes/fuse.h"

#include <algorithm>

#include "ops/integer_products.h"
#include "ops/ops.h"

namespace pippin {
namespace {

constexpr int kNone = -1;

bool is_last_axis(Value value, int axis) { return axis == value.rank() - 1; }

bool is_row_reduction(Value value) {
  const auto* op = value.as<Reduce>();
  return op && op->axes.size() == 1 && is_last_axis(value, op->axes[0]);
}

bool is_row_slice(Value value) {
  return value.as<Slice>() && is_last_axis(value, value.as<Slice>()->axis);
}

bool is_row_concat(Value value) {
  return value.as<Concat>() && is_last_axis(value, value.as<Concat>()->axis);
}

bool same_rows(const Shape& a, const Shape& b) {
  return a.size() == b.size() && (a.empty() || std::equal(a.begin(), a.end() - 1, b.begin()));
}

/// Whether a program that repeats `value` over a larger shape computes it only once for each tile
/// or once for each row. Anything else is better computed once, by a kernel of its own.
bool is_cheap_to_repeat(Value value) {
  const Shape& shape = value.shape();
  const auto is_one = [](const Dim& dim) { return dim == 1; };
  return value.as<Cast>() || shape.empty() || std::all_of(shape.begin(), shape.end() - 1, is_one);
}

void add_once(std::vector<Value>& list, Value value) {
  if (std::find(list.begin(), list.end(), value) == list.end()) list.push_back(value);
}

class Fuser {
 public:
  Fuser(const Graph& graph, const FusionRules& rules)
      : graph_(graph), rules_(rules), nodes_(graph.size()) {
    for (const Output& output : graph.outputs()) state(output.value).is_output = true;
    find_users();
    find_epilogue_chains();
    find_row_statistics();
  }

  std::vector<Fusion> run() {
    for (auto node = graph_.nodes().rbegin(); node != graph_.nodes().rend(); ++node) {
      if (is_live(*node) && !node->as<Input>() && !node->as<Constant>()) visit(*node);
    }
    for (const Value node : graph_.nodes()) {
      if (state(node).kernel != kNone) record(node);
    }
    std::reverse(kernels_.begin(), kernels_.end());
    return std::move(kernels_);
  }

 private:
  struct NodeState {
    std::vector<Value> users;
    bool is_output = false;
    /// The anchor from which elementwise ops lead here, each the only user of the one before.
    Value chain;
    /// The last value on that way that is 8-bit integers.
    Value chain_bytes;
    /// Whether it is to be stored by its own chain's kernel, whatever else it could join.
    bool ends_chain = false;
    /// A row reduction, or elementwise arithmetic on one: a statistic of each row.
    bool is_per_row = false;
    /// Kernels are numbered from the last to run.
    int kernel = kNone;
    /// For a view that is in no kernel: the first kernel to read it.
    int first_reader = kNone;
  };

  NodeState& state(Value value) { return nodes_[value->id]; }
  bool is_live(Value value) { return state(value).is_output || !state(value).users.empty(); }

  void find_users() {
    for (auto node = graph_.nodes().rbegin(); node != graph_.nodes().rend(); ++node) {
      if (!is_live(*node)) continue;
      for (const Value operand : operands_read(*node)) {
        std::vector<Value>& users = state(operand).users;
        if (users.empty() || users.back() != *node) users.push_back(*node);
      }
    }
  }

  std::vector<Value> operands_read(Value node) const {
    std::vector<Value> operands;
    for (size_t i = 0; i < node->operands.size(); ++i) {
      if (!rules_.absorbs(node, i)) operands.push_back(node.operand(i));
    }
    return operands;
  }

  void find_epilogue_chains() {
    for (const Value node : graph_.nodes()) {
      const auto continues = [&](Value operand) {
        return state(operand).chain && state(operand).users.size() == 1 &&
               operand.shape() == node.shape();
      };
      if (rules_.can_anchor(node, {})) state(node).chain = node;
      if (!node->op.flags().elementwise) continue;
      for (const Value operand : node->operands) {
        if (continues(operand)) continue_chain(operand, node);
      }
      if (state(node).chain && is_byte(node.dtype())) state(node).chain_bytes = node;
    }
  }

  /// Where two chains meet, the earlier anchor's has to be stored, and bytes are the least to
  /// store.
  void continue_chain(Value operand, Value node) {
    const Value rival = state(node).chain;
    if (rival && rival != state(operand).chain) {
      const bool is_earlier = state(operand).chain->id < rival->id;
      if (const Value bytes = state(is_earlier ? operand : node).chain_bytes) {
        state(bytes).ends_chain = true;
        for (Value link = state(bytes).users[0]; link != node; link = state(link).users[0])
          state(link).chain = {};
        if (is_earlier) return;
      }
    }
    state(node).chain = state(operand).chain;
    state(node).chain_bytes = state(operand).chain_bytes;
  }

  void find_row_statistics() {
    for (const Value node : graph_.nodes()) {
      const auto continues = [&](Value operand) {
        return state(operand).is_per_row && operand.shape() == node.shape();
      };
      state(node).is_per_row =
          node->op.flags().elementwise
              ? std::any_of(node->operands.begin(), node->operands.end(), continues)
              : is_row_reduction(node);
    }
  }

  int reader_through(Value user) { return std::max(state(user).kernel, state(user).first_reader); }

  /// A concat of anchors' results is better left out, for them to write straight into it.
  bool needs_rows(Value node) {
    const auto in_chain = [&](Value operand) { return static_cast<bool>(state(operand).chain); };
    return is_row_reduction(node) ||
           (is_row_concat(node) &&
            std::none_of(node->operands.begin(), node->operands.end(), in_chain));
  }

  /// How a program would have to take in a node that some of its own nodes use.
  struct Entry {
    bool possible = true;
    bool stored = false;       // Something outside needs the node too.
    std::vector<Value> views;  // Views between the node and the program, which come along.
  };

  void trace_users(Value node, int kernel, Entry& entry) {
    entry.stored |= state(node).is_output;
    for (const Value user : state(node).users) {
      if (reader_through(user) != kernel) {
        entry.stored = true;
      } else if (state(user).kernel == kernel) {
        const auto& anchors = kernels_[kernel].anchors;  // Their operands come from memory.
        entry.possible &= std::find(anchors.begin(), anchors.end(), user) == anchors.end();
      } else if ((is_row_slice(user) || user.as<Broadcast>()) && entry.views.size() < kMaxViews) {
        Entry beyond{.views = std::move(entry.views)};
        beyond.views.push_back(user);
        trace_users(user, kernel, beyond);
        entry.possible &= beyond.possible && !beyond.stored;
        entry.views = std::move(beyond.views);
      } else {
        entry.possible = false;
      }
    }
  }

  bool try_to_join(Value node, int kernel) {
    Fusion& fusion = kernels_[kernel];
    if (fusion.alone || state(node).ends_chain) return false;
    Entry entry;
    trace_users(node, kernel, entry);
    if (!entry.possible) return false;

    const bool adds_rows = needs_rows(node) || state(node).is_per_row ||
                           std::any_of(entry.views.begin(), entry.views.end(), is_row_slice);
    const bool by_rows = fusion.by_rows || adds_rows;
    const bool fills =
        by_rows ? same_rows(node.shape(), fusion.shape) : node.shape() == fusion.shape;
    if (by_rows && !fusion.anchors.empty()) return false;
    // An epilogue stays with its own anchor.
    const Value chain = state(node).chain;
    if (chain && (by_rows || !rules_.can_anchor(chain, fusion.anchors))) return false;

    if (node->op.flags().elementwise || needs_rows(node)) {
      if (!fills && (entry.stored || adds_rows || !is_cheap_to_repeat(node))) return false;
    } else if (fills && rules_.can_anchor(node, fusion.anchors)) {
      fusion.anchors.insert(fusion.anchors.begin(), node);
    } else {
      return false;
    }
    fusion.by_rows = by_rows;
    state(node).kernel = kernel;
    for (const Value view : entry.views) state(view).kernel = kernel;
    return true;
  }

  /// Lets a node that reads the same large value as a later program share its pass over memory.
  bool try_to_join_sibling(Value node, int first_reader) {
    if (!node->op.flags().elementwise || state(node).chain) return false;
    for (const Value operand : node->operands) {
      if (operand.shape() != node.shape()) continue;
      const std::vector<Value>& users = state(operand).users;
      for (size_t i = 0; i < std::min(users.size(), kMaxSiblings); ++i) {
        const int kernel = state(users[i]).kernel;
        if (kernel > first_reader && try_to_join(node, kernel)) return true;
      }
    }
    return false;
  }

  void visit(Value node) {
    int first_reader = kNone;
    for (const Value user : state(node).users) {
      first_reader = std::max(first_reader, reader_through(user));
    }
    if (node->op.is_view()) {
      state(node).first_reader = first_reader;
      return;
    }
    if (first_reader != kNone && try_to_join(node, first_reader)) return;
    if (try_to_join_sibling(node, first_reader)) return;

    state(node).kernel = static_cast<int>(kernels_.size());
    Fusion& fusion =
        kernels_.emplace_back(Fusion{.shape = node.shape(), .by_rows = needs_rows(node)});
    if (rules_.can_anchor(node, {})) {
      fusion.anchors = {node};
    } else if (!node->op.flags().elementwise && !fusion.by_rows) {
      fusion.alone = node;
    }
  }

  /// Enters a node in its kernel's lists.
  void record(Value node) {
    const int kernel = state(node).kernel;
    Fusion& fusion = kernels_[kernel];
    const bool in_body = !fusion.alone && std::find(fusion.anchors.begin(), fusion.anchors.end(),
                                                    node) == fusion.anchors.end();
    if (in_body) fusion.body.push_back(node);
    for (const Value operand : operands_read(node)) {
      if (state(operand).kernel == kernel) continue;
      const std::pair use(kernel, operand->id);
      if (reads_.insert(use).second) fusion.reads.push_back(operand);
      if (in_body && loads_.insert(use).second) fusion.loads.push_back(operand);
    }
    const std::vector<Value>& users = state(node).users;
    const auto is_outside = [&](Value user) { return state(user).kernel != kernel; };
    if (state(node).is_output || std::any_of(users.begin(), users.end(), is_outside)) {
      fusion.stores.push_back(node);
    }
  }

  // These bound the work for each node, and the depth of recursion.
  static constexpr size_t kMaxViews = 64;
  static constexpr size_t kMaxSiblings = 16;

  const Graph& graph_;
  const FusionRules& rules_;
  std::vector<NodeState> nodes_;
  std::vector<Fusion> kernels_;
  std::set<std::pair<int, int>> reads_;  // A kernel and a node in its list, as is the next.
  std::set<std::pair<int, int>> loads_;
};

}  // namespace

std::vector<Value> Fusion::nodes() const {
  if (alone) return {alone};
  std::vector<Value> all = anchors;
  all.insert(all.end(), body.begin(), body.end());
  for (const Fusion& stage : upstream) std::ranges::copy(stage.nodes(), std::back_inserter(all));
  return all;
}

void Fusion::follow(Fusion producer) {
  std::erase(reads, producer.stores[0]);
  for (const Value value : producer.reads) add_once(reads, value);
  upstream = std::exchange(producer.upstream, {});
  upstream.push_back(std::move(producer));
}

std::vector<Fusion> fuse(const Graph& graph, const FusionRules& rules) {
  return Fuser(graph, rules).run();
}

}  // namespace pippin
