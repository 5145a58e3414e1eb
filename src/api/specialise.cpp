#include "api/specialise.h"

#include <algorithm>

#include "devices/cpu/group_norms.h"
#include "ops/channel_norm.h"
#include "ops/gradient.h"
#include "ops/norms.h"
#include "ops/recurrent_gradient.h"
#include "ops/sources.h"
#include "passes/passes.h"
#include "passes/rewrite.h"
#include "passes/substitute.h"

namespace pippin {
namespace {

/// Classes of sizes that are equal, each led by its simplest member.
class EqualSizes {
 public:
  Dim leader(Dim size) const {
    for (auto next = leaders_.find(to_string(size)); next != leaders_.end();
         next = leaders_.find(to_string(size))) {
      size = next->second;
    }
    return size;
  }

  void join(const Dim& a, const Dim& b) {
    Dim kept = leader(a);
    Dim joining = leader(b);
    if (complexity(joining) < complexity(kept)) std::swap(kept, joining);
    if (kept != joining) leaders_.emplace(to_string(joining), kept);
  }

 private:
  static int complexity(const Dim& size) {
    return size.is_constant() ? 0 : size.as_symbol() ? 1 : 2;
  }

  std::map<std::string, Dim> leaders_;
};

Substitution substitution_for(const Graph& graph, const Bindings& sizes) {
  using enum Requirement::Relation;
  EqualSizes classes;
  for (const auto& [symbol, size] : sizes) {
    if (size == 1) classes.join(Dim::symbol(symbol), 1);
  }
  for (const Requirement& fact : graph.requirements()) {
    // Whether a longer formula is 1 may differ between the calls that this graph is for.
    const Dim left = classes.leader(fact.left);
    const bool is_plain = left.is_constant() || left.as_symbol();
    const bool fills = fact.relation == broadcasts_to && is_plain && left != 1;
    if (fills || fact.relation == equal) classes.join(fact.right, left);
  }
  Substitution substitution;
  for (const auto& entry : sizes) {
    substitution.emplace(entry.first, classes.leader(Dim::symbol(entry.first)));
  }
  return substitution;
}

/// Whether it is a norm whose decomposition divides by a varying size. The CPU wants a group norm
/// whole.
bool hides_a_size(Value value) {
  if (cpu::is_group_norm(value)) return false;
  const auto* rms = value.as<RmsNorm>();
  const auto* layer = value.as<LayerNorm>();
  return (rms || layer) && !static_extents(permuted(value.shape(), rms ? rms->axes : layer->axes));
}

}  // namespace

Graph specialise(const Graph& graph, const Bindings& sizes, const Targets& targets,
                 Bindings& pinned) {
  Graph unified = substituted(graph, substitution_for(graph, sizes));
  Symbols symbols;
  for (const Requirement& fact : unified.requirements()) {
    if (fact.relation != Requirement::Relation::broadcasts_to) continue;
    fact.left.collect_symbols(symbols);
    fact.right.collect_symbols(symbols);
  }
  for (const Value node : unified.nodes()) {
    const auto lacks = [&](const auto& device) { return !device->supports(node); };
    if (node.as<RecurrentGradient>() && std::ranges::any_of(targets.devices, lacks))
      RecurrentGradient::steps(node).collect_symbols(symbols);
  }
  Substitution values;
  for (const auto& [symbol, size] : sizes) {
    if (!symbols.contains(symbol)) continue;
    values.emplace(symbol, size);
    pinned.emplace(symbol, size);
  }
  return values.empty() ? std::move(unified) : substituted(unified, values);
}

Graph with_sizes_as_inputs(Graph graph, std::vector<Dim>& formulas) {
  graph = expand(std::move(graph), [](Value value) {
    return !hides_a_size(value) && !value.as<StopGradient>() && !value.as<ChannelNorm>();
  });
  std::map<std::string, Value> inputs;  // One for each size, so that equal nodes can be merged.
  return rewrite(graph, [&](Value value) -> Value {
    if (!value.as<Dims>() || value->op.is_fixed()) return {};
    const Dim& formula = value.as<Dims>()->values.front();
    Value& input = inputs[text("{} as {}", formula, value.type())];
    if (input) return input;
    formulas.push_back(formula);
    return input = value.graph().input(text("size {}", formulas.size()), value.type());
  });
}

}  // namespace pippin
