#include "passes/differentiate.h"

#include <algorithm>
#include <map>

#include "ops/gradient.h"
#include "ops/recurrent_gradient.h"

namespace pippin {
namespace {

constexpr std::string_view kSuffix = "_backward";

class Differentiator {
 public:
  Differentiator(std::span<const Value> variables, const Bindings& sizes)
      : graph_(variables[0].graph()), sizes_(sizes) {
    for (const Value variable : variables) totals_[variable->id] = {};
  }

  /// Takes the seeds back through the nodes from `first` on, to whatever those read.
  void sweep(int first, std::span<const Seed> seeds, bool names_nodes) {
    std::vector<Value> varying;
    for (const Value node : std::span(graph_.nodes()).subspan(first)) {
      if (varies(node) && totals_.try_emplace(node->id).second) varying.push_back(node);
    }
    for (const auto& [value, gradient] : seeds) {
      Value* total = total_of(value);
      const Value shaped = reshape(gradient, value.shape());
      if (total) *total = *total ? *total + shaped : shaped;
    }
    for (auto node = varying.rbegin(); node != varying.rend(); ++node) {
      if (!*total_of(*node)) continue;
      if (names_nodes) graph_.set_origins(backward_origins(*node));
      within(names_nodes ? describe((*node)->origins) : "", [&] { step_back(*node); });
    }
  }

  Value gradient_of(Value variable) {
    if (const Value total = *total_of(variable)) return total;
    return broadcast_to(scalar(graph_, widened(variable.dtype()), 0), variable.shape());
  }

 private:
  Value* total_of(Value value) {
    const auto found = totals_.find(value->id);
    return found == totals_.end() ? nullptr : &found->second;
  }

  bool varies(Value node) {
    const bool can_vary = is_float(node.dtype()) || node->op.flags().control;
    return can_vary && !node.as<StopGradient>() &&
           std::ranges::any_of(node->operands, [&](Value x) { return total_of(x) != nullptr; });
  }

  void step_back(Value node) {
    std::vector<Value*> totals;
    for (const Value operand : node->operands) totals.push_back(total_of(operand));
    const Value dy = *total_of(node);
    const Backward step{node, dy, std::move(totals), sizes_};
    if (apply_gradient_rule(step)) return;
    if (!node->op.is_composite()) {
      throw Error(text("the op {} has no gradient", node->op.name()),
                  "keep gradients away from it with stop_gradient");
    }
    const auto first = static_cast<int>(graph_.size());
    const auto* loop = node.as<RecurrentGradient>();
    const Seed seed{loop ? loop->unrolled(node->operands, step.fixed(loop->steps(node)))
                         : node->op.decompose(node->operands),
                    dy};
    sweep(first, {&seed, 1}, /*names_nodes=*/false);
  }

  /// "conv2d_backward" for "conv2d": one source op for all the nodes that go back through it.
  Origins backward_origins(Value node) {
    if (node->origins.empty()) return {};
    const SourceOp& forward = *node->origins.front();
    auto& backward = backward_ops_[&forward];
    if (!backward)
      backward =
          std::make_shared<SourceOp>(SourceOp{forward.type + std::string(kSuffix), forward.name});
    return {backward};
  }

  Graph& graph_;
  const Bindings& sizes_;
  std::map<int, Value> totals_;  // For each node that depends on a variable: its gradient so far.
  std::map<const SourceOp*, std::shared_ptr<const SourceOp>> backward_ops_;
};

}  // namespace

std::vector<Value> differentiate(std::span<const Value> variables, std::span<const Seed> seeds,
                                 const Bindings& sizes) {
  if (variables.empty()) return {};
  Differentiator differentiator(variables, sizes);
  const Value earliest = std::ranges::min(variables, {}, [](Value x) { return x->id; });
  differentiator.sweep(earliest->id, seeds, /*names_nodes=*/true);
  earliest.graph().set_origins({});
  std::vector<Value> gradients;
  for (const Value variable : variables) gradients.push_back(differentiator.gradient_of(variable));
  return gradients;
}

bool is_backward(Value node) {
  return !node->origins.empty() && node->origins.front()->type.ends_with(kSuffix);
}

}  // namespace pippin
