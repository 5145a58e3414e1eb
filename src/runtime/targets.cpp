#include "runtime/targets.h"

#include <algorithm>
#include <map>

#include "ops/recurrent_gradient.h"
#include "passes/passes.h"
#include "runtime/precision.h"

namespace pippin {
namespace {

/// Roughly what a lone thread waits for a GPU's cache. It is not measured.
constexpr double kGpuAccessSeconds = 1e-7;

bool is_accepted(const Device& device, Value node) {
  return node.as<Input>() || node.as<Constant>() || node->op.flags().control ||
         device.supports(node);
}

std::string refusal_of(const Device& device, Value node) {
  if (is_accepted(device, node)) return {};
  const bool cannot_unroll =
      node.as<RecurrentGradient>() && !RecurrentGradient::steps(node).is_constant();
  if (!node->op.is_composite() || cannot_unroll) return device.refusal(node);
  Graph alone;
  alone.set_origins(node->origins);
  std::vector<Value> operands;
  for (const Value operand : node->operands) {
    operands.push_back(alone.input(std::to_string(operands.size()), operand.type()));
  }
  alone.output("result", alone.add(node->op, std::move(operands)));
  const Graph parts = expand(std::move(alone), [&](Value part) { return device.supports(part); });
  const auto accepts = [&](Value part) { return is_accepted(device, part); };
  return std::ranges::all_of(parts.nodes(), accepts) ? "" : device.refusal(node);
}

bool is_declared_narrow(Value node) { return !node->origins.empty() && node->origins[0]->narrow; }

}  // namespace

// Between stars, the first place at which a piece fits is as good as any.
bool fits_pattern(std::string_view name, std::string_view pattern) {
  constexpr size_t kNowhere = std::string_view::npos;
  size_t star = pattern.find('*');
  if (star == kNowhere) return name == pattern;
  if (!name.starts_with(pattern.substr(0, star))) return false;
  while (star != kNowhere) {
    const size_t start = name.find(pattern.substr(0, star));
    if (start == kNowhere) return false;
    name.remove_prefix(start + star);
    pattern.remove_prefix(star + 1);
    star = pattern.find('*');
  }
  return name.ends_with(pattern);
}

bool matches(const Pin& pin, const SourceOp& op) {
  return fits_pattern(op.name, pin.pattern) || fits_pattern(op.type, pin.pattern);
}

std::vector<std::string> refusals(const Device& device, const Graph& graph) {
  const std::vector<bool> is_constant = constant_nodes(graph);
  std::vector<std::string> reasons;
  for (const Value node : graph.nodes()) {
    std::string reason = refusal_of(device, node);
    for (const Value operand : node->operands) {
      if (reason.empty() && is_constant[operand->id]) reason = reasons[operand->id];
    }
    reasons.push_back(std::move(reason));
  }
  return reasons;
}

void check_support(const Device& device, const Graph& graph) {
  std::map<std::string, Value> first_refused;  // By reason.
  for (const Value node : graph.nodes()) {
    if (!is_accepted(device, node)) first_refused.try_emplace(device.refusal(node), node);
  }
  if (first_refused.empty()) return;
  std::vector<std::string> lacks;
  for (const auto& [reason, node] : first_refused) {
    lacks.push_back(node->origins.empty() ? reason
                                          : text("{}, as in {}", reason, describe(node->origins)));
  }
  throw Error(text("{} cannot run the whole model: {}", device.name(), joined(lacks, "; ")),
              text("let the CPU take the rest, with the devices \"{},cpu\"", device.name()));
}

Costs::Costs(const Targets& targets, size_t device, const Graph& graph, Precision precision)
    : targets_(targets),
      device_(*targets.devices[device]),
      is_gpu_(device_.traits().kind == DeviceTraits::Kind::gpu),
      is_narrow_(may_narrow(precision) && std::ranges::any_of(graph.nodes(), is_declared_narrow)) {}

double Costs::of(const Work& work) {
  const double computing = of(work.unit, work.operations);
  const double moving = of(Unit::memory, work.bytes);
  // A product hides its memory traffic behind its arithmetic, or the other way round.
  const double parallel =
      work.unit == Unit::arithmetic ? computing + moving : std::max(computing, moving);
  const double launches = work.starts_kernel ? 1 : 0;
  if (!is_gpu_) return of(Unit::launch, launches) + parallel;
  return of(Unit::launch, launches + work.steps) +
         std::max(parallel, work.line_length * kGpuAccessSeconds);
}

double Costs::of(Unit unit, double count) {
  if (count == 0) return 0;
  std::optional<double>& rate = rates_[static_cast<size_t>(unit)];
  if (!rate) rate = targets_.rate(device_, unit, is_narrow_);
  return *rate * count;
}

}  // namespace pippin
