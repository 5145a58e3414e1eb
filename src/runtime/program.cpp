// Each control op runs in the first round that it can, so that there are few rounds. Every other
// node runs in the last that it can, so that most of a model stays together, to be fused, and
// writes straight into the caller's outputs. A round has a stage for each of the regions into which
// the partition cuts its nodes.

#include "runtime/program.h"

#include <algorithm>
#include <map>

#include "ops/control.h"
#include "passes/log_sums.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace pippin {
namespace {

using pippin::collect_symbols;

void collect_symbols(const Requirement& requirement, Symbols& symbols) {
  requirement.left.collect_symbols(symbols);
  requirement.right.collect_symbols(symbols);
}

void collect_symbols(const Graph& graph, Symbols& symbols) {
  for (const Value node : graph.nodes()) collect_symbols(node->op, symbols);
  for (const Requirement& requirement : graph.requirements()) collect_symbols(requirement, symbols);
}

/// The passes that come before placement.
Graph prepared(const Graph& source, CompileOptions options) {
  const bool rounds_each_op = options.precision == Precision::declared;
  Graph graph =
      rounds_each_op ? rewrite(source, [](Value) { return Value(); }) : drop_marks(source);
  if (options.runs(Pass::log_sums) && !rounds_each_op)
    graph = rewrite(std::move(graph), refine_log_sum);
  if (options.runs(Pass::raise_quantized)) graph = raise_quantized(std::move(graph));
  if (options.runs(Pass::simplify)) graph = simplify(std::move(graph));
  if (options.runs(Pass::precompute)) graph = precompute_weights(std::move(graph));
  if (options.runs(Pass::raise) && !rounds_each_op) graph = raise_composites(std::move(graph));
  return graph;
}

class Cutter {
 public:
  /// `outer` has the symbols of the graphs around this one.
  Cutter(const Graph& graph, const Partition& placement, const Symbols& outer)
      : graph_(graph),
        placement_(placement),
        is_constant_(constant_nodes(graph)),
        nodes_(graph.size()) {
    for (const std::string& symbol : outer) known_from_[symbol] = 0;
    for (const Value node : graph.nodes()) schedule(node);
    for (const Requirement& requirement : graph.requirements()) {
      Symbols symbols;
      collect_symbols(requirement, symbols);
      rounds_[first_round_with(symbols)].requirements.push_back(requirement);
    }
    for (int round = 0; round < std::ssize(rounds_); ++round) gather_round(round);
  }

  Symbols symbols() const {
    Symbols all;
    for (const auto& entry : known_from_) all.insert(entry.first);
    return all;
  }

  /// The rounds, but for their subprograms.
  std::vector<Program::Round> compile(const Targets& targets, CompileOptions options) {
    for (Draft& draft : drafts_) {
      if (!draft.stage.writes.empty())
        compile(draft, *targets.devices[draft.stage.device], options);
      rounds_[draft.round].stages.push_back(std::move(draft.stage));
    }
    return std::move(rounds_);
  }

 private:
  static constexpr int kNone = -1;

  struct NodeState {
    int earliest = 0;  // The first round in which its operands and sizes are known.
    int home = kNone;  // The stage that computes it, unless every stage does.
    int last_seen = kNone;
    bool is_due = false;   // It has been given to a region.
    bool is_kept = false;  // It is among the writes of its home.
    size_t control = 0;    // Its place among the controls of its round.
  };

  struct Draft {
    int round;
    Program::Stage stage{};
    std::vector<Value> members{};
  };

  NodeState& state(Value value) { return nodes_[value->id]; }

  int first_round_with(const Symbols& symbols) const {
    int round = 0;
    for (const std::string& symbol : symbols) {
      const auto found = known_from_.find(symbol);
      if (found != known_from_.end()) round = std::max(round, found->second);
    }
    return round;
  }

  void schedule(Value node) {
    Symbols symbols;
    collect_symbols(node->op, symbols);
    NodeState& own = state(node);
    own.earliest = first_round_with(symbols);
    for (const Value operand : node->operands) {
      own.earliest = std::max(own.earliest, state(operand).earliest);
    }
    if (node.as<Result>()) {
      const NodeState& source = state(node.operand(0));
      rounds_[source.earliest].controls[source.control].results.push_back(node);
      own.earliest = source.earliest + 1;
    } else if (node->op.flags().control) {
      own.control = rounds_[own.earliest].controls.size();
      rounds_[own.earliest].controls.push_back({node});
      if (own.earliest + 1 == std::ssize(rounds_)) rounds_.emplace_back();
    }
    if (is_given(node) || node.as<Measure>()) {
      for (const std::string& symbol : symbols) {
        known_from_.try_emplace(symbol, own.earliest + (node.as<Measure>() ? 1 : 0));
      }
    }
  }

  /// Whether the runtime holds it without any stage's help.
  static bool is_given(Value value) { return value.as<Input>() || value.as<Result>(); }

  /// A device wants to see its weights for itself. A view costs nothing to take again, but another
  /// device may be unable to.
  bool is_repeated(Value value) const {
    return is_constant_[value->id] || (value->op.is_view() && !placement_.is_split());
  }

  void keep(Value value) {
    NodeState& own = state(value);
    if (own.home == kNone || std::exchange(own.is_kept, true)) return;
    drafts_[own.home].stage.writes.push_back(value);
  }

  /// What is yet to be computed for `wanted`, in order, cut wherever the device changes.
  std::vector<std::vector<Value>> regions_for(std::vector<Value> wanted) {
    std::vector<Value> due;
    while (!wanted.empty()) {
      const Value value = wanted.back();
      wanted.pop_back();
      if (is_given(value) || is_repeated(value) || std::exchange(state(value).is_due, true))
        continue;
      due.push_back(value);
      wanted.insert(wanted.end(), value->operands.begin(), value->operands.end());
    }
    std::ranges::sort(due, {}, [](Value value) { return value->id; });
    std::vector<std::vector<Value>> regions;
    for (const Value node : due) {
      if (regions.empty() || device_of(regions.back()) != placement_.device_of(node))
        regions.emplace_back();
      regions.back().push_back(node);
    }
    return regions;
  }

  size_t device_of(const std::vector<Value>& region) const {
    return placement_.device_of(region[0]);
  }

  void gather_round(int round) {
    const bool is_last = round + 1 == std::ssize(rounds_);
    std::vector<Value> wanted;
    for (const Program::Control& control : rounds_[round].controls) {
      for (const Value operand : control.node->operands) {
        if (!is_given(operand)) wanted.push_back(operand);
      }
    }
    if (is_last) {
      for (const Output& output : graph_.outputs()) wanted.push_back(output.value);
    }

    // The last region delivers the round's results, unless that would take others through its
    // device.
    size_t device = placement_.home;
    auto regions = placement_.is_split() ? regions_for(wanted) : std::vector<std::vector<Value>>();
    const auto is_in_last = [&](Value value) {
      return std::ranges::count(regions.back(), value) > 0;
    };
    if (!regions.empty() &&
        (device_of(regions.back()) == device || std::ranges::all_of(wanted, is_in_last))) {
      device = device_of(regions.back());
      regions.pop_back();
    }
    for (const std::vector<Value>& region : regions) gather_stage(round, device_of(region), region);
    gather_stage(round, device, wanted, /*is_alone=*/is_last && drafts_.empty());

    for (const Value value : wanted) {
      if (is_last || is_repeated(value)) {
        drafts_.back().stage.writes.push_back(value);
      } else {
        keep(value);
      }
    }
  }

  /// Adds a stage that computes whatever earlier ones have left to do for `pending`.
  void gather_stage(int round, size_t device, std::vector<Value> pending, bool is_alone = false) {
    const auto index = static_cast<int>(drafts_.size());
    Draft& draft = drafts_.emplace_back(Draft{round});
    draft.stage.device = device;
    if (is_alone) draft.stage.reads = graph_.inputs();
    for (const Value input : draft.stage.reads) state(input).last_seen = index;

    while (!pending.empty()) {
      const Value value = pending.back();
      pending.pop_back();
      if (std::exchange(state(value).last_seen, index) == index) continue;
      if (is_given(value) || state(value).home != kNone) {
        keep(value);
        draft.stage.reads.push_back(value);
      } else {
        if (!is_repeated(value)) state(value).home = index;
        draft.members.push_back(value);
        pending.insert(pending.end(), value->operands.begin(), value->operands.end());
      }
    }
    std::ranges::sort(draft.members, {}, [](Value value) { return value->id; });
  }

  Graph graph_of(const Draft& draft) {
    const Program::Stage& stage = draft.stage;
    Graph graph;
    copies_.resize(graph_.size());
    for (const Value value : stage.reads) {
      copies_[value->id] = value.as<Input>() ? graph.add(value->op)
                                             : graph.input(text("%{}", value->id), value.type());
    }
    for (const Value node : draft.members) {
      std::vector<Value> operands;
      for (const Value operand : node->operands) operands.push_back(copies_[operand->id]);
      graph.set_origins(node->origins);
      copies_[node->id] = graph.add(node->op, std::move(operands));
    }
    for (size_t i = 0; i < stage.writes.size(); ++i) {
      graph.output(&draft == &drafts_.back() ? graph_.outputs()[i].name : text("%{}", i),
                   copies_[stage.writes[i]->id]);
    }
    graph.set_origins({});
    return graph;
  }

  void compile(Draft& draft, const Device& device, CompileOptions options) {
    Graph graph = graph_of(draft);
    const size_t known = graph.requirements().size();
    graph = expand(std::move(graph), [&](Value node) { return device.supports(node); });
    if (options.runs(Pass::simplify)) graph = simplify(std::move(graph));
    for (const Requirement& added : std::span(graph.requirements()).subspan(known)) {
      rounds_[draft.round].requirements.push_back(added);
    }
    check_support(device, graph);
    collect_symbols(graph, draft.stage.symbols);
    draft.stage.compiled = device.compile(std::move(graph), options.precision);
  }

  const Graph& graph_;
  const Partition& placement_;
  std::vector<bool> is_constant_;  // By node, as is the next.
  std::vector<NodeState> nodes_;
  std::vector<Value> copies_;  // By node: its counterpart in the latest stage that has one.
  std::map<std::string, int> known_from_;  // By symbol: the first round that knows it.
  std::vector<Program::Round> rounds_ = std::vector<Program::Round>(1);
  std::vector<Draft> drafts_;
};

}  // namespace

void collect_symbols(const Op& op, Symbols& symbols) {
  op.collect_symbols(symbols);
  for (const Subgraph& graph : subgraphs_of(op)) collect_symbols(*graph, symbols);
}

Program::Program(const Graph& source, const Targets& targets, CompileOptions options,
                 const Symbols& outer)
    : graph_(prepared(source, options)), placement_(partition(graph_, targets, options.precision)) {
  Cutter cutter(graph_, placement_, outer);
  const Symbols symbols = cutter.symbols();
  rounds_ = cutter.compile(targets, options);
  for (Round& round : rounds_) {
    for (Control& control : round.controls) {
      for (const Subgraph& graph : subgraphs_of(control.node->op)) {
        control.subprograms.emplace_back(*graph, targets, options, symbols);
      }
    }
  }
}

}  // namespace pippin
