#include "tools/compare/stepper.h"

#include <algorithm>

#include "ops/control.h"
#include "ops/sources.h"
#include "passes/substitute.h"

namespace pippin {
namespace {

/// Those of them that are new symbols get their values from it.
Shape sizes_given_by(Value node) {
  if (const auto* op = node.as<Measure>()) return {op->symbol};
  return node.as<Input>() || node.as<Result>() ? node.shape() : Shape();
}

Symbols symbols_of(Value node) {
  Symbols symbols;
  collect_symbols(node->op, symbols);
  return symbols;
}

bool are_identical(const Tensor& a, const Tensor& b) { return chars_of(a) == chars_of(b); }

/// Operands from elsewhere may be none that the piece accepts, such as indices out of range.
std::vector<Tensor> try_run(const Executable& piece, std::span<const Tensor> operands) {
  try {
    return piece.run(views_of(operands));
  } catch (const Error&) {
    return {};
  }
}

}  // namespace

Stepper::Stepper(const Specimen& specimen, std::span<const SourceTensor* const> stops)
    : specimen_(specimen), sizes_(specimen.whole->checked_sizes(views_of(specimen.arguments))) {
  const Graph& graph = specimen.source.graph;
  for (const Value node : graph.nodes()) {
    for (const Dim& size : sizes_given_by(node)) {
      if (const auto name = size.as_symbol()) symbols_.try_emplace(*name, Size{size, node});
    }
  }
  const Program& program = specimen.whole->program();
  const std::vector<bool> is_constant = constant_nodes(program.graph());
  for (const Value node : program.graph().nodes()) {
    if (is_constant[node->id] || node->op.flags().control) continue;
    for (const auto& op : node->origins) devices_[op->name] = program.placement().device_of(node);
  }

  for (const SourceTensor* stop : stops) {
    if (pieces_.empty() || pieces_.back().results[0]->op.name != stop->op.name)
      pieces_.emplace_back();
    pieces_.back().results.push_back(stop);
  }
  std::vector<bool> is_held(graph.size());
  for (const Value input : graph.inputs()) {
    is_held[input->id] = true;
    values_.emplace(input->id, specimen.arguments[values_.size()]);
  }
  std::vector<bool> has_run = is_held;
  std::map<int, Piece*> last_user;
  for (Piece& piece : pieces_) {
    gather(piece, is_held, has_run);
    for (const Value operand : piece.operands) last_user[operand->id] = &piece;
    for (const SourceTensor* result : piece.results) {
      is_held[result->value->id] = true;
      last_user[result->value->id] = &piece;
    }
  }
  for (const auto& [id, piece] : last_user) piece->spent.push_back(graph.nodes()[id]);
}

/// Walks back from the results. A node also needs whatever finds the sizes that it mentions.
void Stepper::gather(Piece& piece, const std::vector<bool>& is_held,
                     std::vector<bool>& has_run) const {
  std::vector<Value> pending;
  for (const SourceTensor* result : piece.results) pending.push_back(result->value);
  std::set<int> seen;
  while (!pending.empty()) {
    const Value node = pending.back();
    pending.pop_back();
    if (!seen.insert(node->id).second) continue;
    if (is_held[node->id]) {
      piece.operands.push_back(node);
      continue;
    }
    piece.members.push_back(node);
    has_run[node->id] = true;
    pending.insert(pending.end(), node->operands.begin(), node->operands.end());
    for (const std::string& name : symbols_of(node)) {
      const auto size = symbols_.find(name);
      if (size != symbols_.end() && !has_run[size->second.source->id])
        pending.push_back(size->second.source);
    }
  }
  std::ranges::sort(piece.members, {}, [](Value node) { return node->id; });
}

/// Its sizes are numbers, but for those that it finds itself, which follow its results as outputs.
Graph Stepper::graph_of(const Piece& piece) const {
  Graph graph;
  std::map<int, Value> copies;
  for (const Value operand : piece.operands) {
    copies[operand->id] = graph.input(text("%{}", operand->id),
                                      {operand.dtype(), shape_of(values_.at(operand->id).shape())});
  }
  Substitution known = substitution_of(sizes_);
  Substitution found;
  for (const Value node : piece.members) {
    for (const Dim& size : sizes_given_by(node)) {
      const auto name = size.as_symbol();
      if (!name || symbols_.at(*name).source != node) continue;
      known.erase(*name);
      found.emplace(*name, size);
    }
  }
  Symbols restated;
  for (const Value node : piece.members) {
    graph.set_origins(node->origins);
    // A subgraph keeps its symbols, since a branch that isn't taken may not suit their values.
    for (const std::string& name : subgraphs_of(node->op).empty() ? Symbols() : symbols_of(node)) {
      if (known.contains(name) && restated.insert(name).second)
        graph.add(Measure{symbols_.at(name).symbol}, {dim_value(graph, known.at(name))});
    }
    std::vector<Value> operands;
    for (const Value operand : node->operands) operands.push_back(copies.at(operand->id));
    copies[node->id] = graph.add(substituted(node->op, known), std::move(operands));
  }
  for (const SourceTensor* result : piece.results)
    graph.output(text("%{}", graph.outputs().size()), copies.at(result->value->id));
  for (const auto& [name, symbol] : found) graph.output(name, dim_value(graph, symbol));
  return graph;
}

/// The planner would leave a lone op on the CPU, so it goes where the whole model has it.
Targets Stepper::targets_for(const Piece& piece, const Graph& graph) const {
  const auto& devices = specimen_.whole->targets().devices;
  const auto placed = devices_.find(piece.results[0]->op.name);
  const auto& device = devices[placed == devices_.end() ? 0 : placed->second];
  const bool runs_all = std::ranges::all_of(refusals(*device, graph), &std::string::empty);
  return {runs_all ? std::vector{device} : devices};
}

Stepper::Outcome Stepper::step(const Values& others) {
  const Piece& piece = pieces_[done_++];
  std::vector<Tensor> own;
  std::vector<Tensor> foreign;
  for (const Value operand : piece.operands) {
    own.push_back(values_.at(operand->id));
    if (others.contains(operand->id)) foreign.push_back(others.at(operand->id));
  }
  Graph graph = graph_of(piece);
  Targets targets = targets_for(piece, graph);
  const Executable model("", {std::move(graph)}, std::move(targets), specimen_.compile);
  Outcome outcome{model.run(views_of(own))};
  if (foreign.size() == own.size()) {
    outcome.from_others =
        std::ranges::equal(own, foreign, are_identical) ? outcome.results : try_run(model, foreign);
  }

  for (size_t i = 0; i < outcome.results.size(); ++i) {
    if (i < piece.results.size()) {
      values_[piece.results[i]->value->id] = outcome.results[i];
    } else {
      sizes_[model.outputs[i].name] = *outcome.results[i].data<int64_t>();
    }
  }
  for (const Value value : piece.spent) values_.erase(value->id);
  return outcome;
}

}  // namespace pippin
