// Each control op runs in the first round that it can, so that there are few rounds. Every other
// node runs in the last that it can, so that most of a model stays together, to be fused, and
// writes straight into the caller's outputs.

#include "runtime/program.h"

#include <algorithm>
#include <map>

#include "ops/control.h"

namespace pippin {
namespace {

void collect_symbols(const Graph& graph, Symbols& symbols);

void collect_symbols(const Requirement& requirement, Symbols& symbols) {
  requirement.left.collect_symbols(symbols);
  requirement.right.collect_symbols(symbols);
}

void collect_symbols(const Op& op, Symbols& symbols) {
  op.collect_symbols(symbols);
  for (const Subgraph& graph : subgraphs_of(op)) collect_symbols(*graph, symbols);
}

void collect_symbols(const Graph& graph, Symbols& symbols) {
  for (const Value node : graph.nodes()) collect_symbols(node->op, symbols);
  for (const Requirement& requirement : graph.requirements()) collect_symbols(requirement, symbols);
}

class Cutter {
 public:
  /// `outer` has the symbols of the graphs around this one.
  Cutter(const Graph& graph, const Symbols& outer) : graph_(graph), nodes_(graph.size()) {
    for (const std::string& symbol : outer) known_from_[symbol] = 0;
    for (const Value node : graph.nodes()) schedule(node);
    for (const Requirement& requirement : graph.requirements()) {
      Symbols symbols;
      collect_symbols(requirement, symbols);
      rounds_[first_round_with(symbols)].requirements.push_back(requirement);
    }
    for (int round = 0; round < std::ssize(rounds_); ++round) gather_stage(round);
  }

  Symbols symbols() const {
    Symbols all;
    for (const auto& entry : known_from_) all.insert(entry.first);
    return all;
  }

  /// The rounds, but for their subprograms.
  std::vector<Program::Round> compile(const Device& device, Precision precision) {
    for (size_t round = 0; round < rounds_.size(); ++round) {
      Program::Stage& stage = rounds_[round].stage;
      if (stage.writes.empty()) continue;
      Graph graph = stage_graph(round);
      collect_symbols(graph, stage.symbols);
      stage.compiled = device.compile(std::move(graph), precision);
    }
    return std::move(rounds_);
  }

 private:
  static constexpr int kNone = -1;

  struct NodeState {
    int earliest = 0;          // The first round in which its operands and sizes are known.
    bool is_constant = false;  // It depends on no element of an input.
    int home = kNone;          // The round whose stage computes it, unless every stage does.
    int last_seen = kNone;
    bool is_kept = false;  // It is among the writes of its home.
    size_t control = 0;    // Its place among the controls of its round.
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
    own.is_constant = !node.as<Input>() && !node->op.flags().impure;
    for (const Value operand : node->operands) {
      own.earliest = std::max(own.earliest, state(operand).earliest);
      own.is_constant &= state(operand).is_constant;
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

  /// A view costs nothing to take again, and a device wants to see its weights for itself.
  bool is_repeated(Value value) { return value->op.is_view() || state(value).is_constant; }

  void keep(Value value) {
    NodeState& own = state(value);
    if (own.home == kNone || std::exchange(own.is_kept, true)) return;
    rounds_[own.home].stage.writes.push_back(value);
  }

  void gather_stage(int round) {
    Program::Stage& stage = rounds_[round].stage;
    std::vector<Value> wanted;
    for (const Program::Control& control : rounds_[round].controls) {
      for (const Value operand : control.node->operands) {
        if (!is_given(operand)) wanted.push_back(operand);
      }
    }
    const bool is_last = round + 1 == std::ssize(rounds_);
    if (is_last) {
      stage.reads = graph_.inputs();
      for (const Value input : stage.reads) state(input).last_seen = round;
      for (const Output& output : graph_.outputs()) wanted.push_back(output.value);
    }

    std::vector<Value>& members = members_.emplace_back();
    for (std::vector<Value> pending = wanted; !pending.empty();) {
      const Value value = pending.back();
      pending.pop_back();
      if (std::exchange(state(value).last_seen, round) == round) continue;
      if (is_given(value) || state(value).home != kNone) {
        keep(value);
        stage.reads.push_back(value);
      } else {
        if (!is_repeated(value)) state(value).home = round;
        members.push_back(value);
        pending.insert(pending.end(), value->operands.begin(), value->operands.end());
      }
    }
    std::ranges::sort(members, {}, [](Value value) { return value->id; });

    for (const Value value : wanted) {
      if (is_last || is_repeated(value)) {
        stage.writes.push_back(value);
      } else {
        keep(value);
      }
    }
  }

  Graph stage_graph(size_t round) const {
    const Program::Stage& stage = rounds_[round].stage;
    Graph graph;
    std::map<int, Value> copies;
    for (const Value value : stage.reads) {
      copies[value->id] = value.as<Input>() ? graph.add(value->op)
                                            : graph.input(text("%{}", value->id), value.type());
    }
    for (const Value node : members_[round]) {
      std::vector<Value> operands;
      for (const Value operand : node->operands) operands.push_back(copies.at(operand->id));
      graph.set_origins(node->origins);
      copies[node->id] = graph.add(node->op, std::move(operands));
    }
    for (size_t i = 0; i < stage.writes.size(); ++i) {
      graph.output(round + 1 == rounds_.size() ? graph_.outputs()[i].name : text("%{}", i),
                   copies.at(stage.writes[i]->id));
    }
    graph.set_origins({});
    return graph;
  }

  const Graph& graph_;
  std::vector<NodeState> nodes_;
  std::map<std::string, int> known_from_;  // By symbol: the first round that knows it.
  std::vector<Program::Round> rounds_ = std::vector<Program::Round>(1);
  std::vector<std::vector<Value>> members_;  // By round: the nodes of its stage.
};

}  // namespace

Program::Program(const Graph& source, const Device& device, Precision precision,
                 const Preparation& prepare, const Symbols& outer)
    : graph_(prepare(source)) {
  Cutter cutter(graph_, outer);
  const Symbols symbols = cutter.symbols();
  rounds_ = cutter.compile(device, precision);
  for (Round& round : rounds_) {
    for (Control& control : round.controls) {
      for (const Subgraph& graph : subgraphs_of(control.node->op)) {
        control.subprograms.emplace_back(*graph, device, precision, prepare, symbols);
      }
    }
  }
}

std::vector<KernelInfo> Program::kernels() const {
  std::vector<KernelInfo> all;
  const auto append = [&](const std::vector<KernelInfo>& more) {
    all.insert(all.end(), more.begin(), more.end());
  };
  for (const Round& round : rounds_) {
    if (round.stage.compiled) append(round.stage.compiled->kernels());
    for (const auto& [node, subprograms, results] : round.controls) {
      if (!subprograms.empty())
        all.push_back(describe_kernel(std::string(node->op.name()), {node}));
      for (const Program& subprogram : subprograms) append(subprogram.kernels());
    }
  }
  return all;
}

}  // namespace pippin
