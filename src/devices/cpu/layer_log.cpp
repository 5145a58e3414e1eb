#include "devices/cpu/layer_log.h"

#include "base/log.h"
#include "ops/integer_products.h"
#include "ops/ops.h"
#include "runtime/borrowing.h"
#include "runtime/layer.h"
#include "runtime/work.h"

namespace pippin::cpu {
namespace {

/// The kernel that a layer would get by itself, if it is one kernel.
std::string_view kernel_alone(const Machine& machine, const Layer& layer) {
  const std::vector<Fusion> fusions = fusions_of(machine, layer.graph);
  return fusions.size() == 1 ? kernel_for(machine, fusions[0]).name : "";
}

/// A root of something plus zero is what is left of a norm without an epsilon.
bool has_zero_epsilon(Value node) {
  if (!is_applied(Fn::rsqrt, node) && !is_applied(Fn::sqrt, node)) return false;
  Value sum = node.operand(0);
  if (sum.as<Mark>()) sum = sum.operand(0);
  return is_applied(Fn::add, sum) &&
         std::ranges::any_of(sum->operands, [](Value term) { return scalar_of(term) == 0.0; });
}

bool has_empty_windows(Value node, const Bindings& sizes) {
  const auto* pool = node.as<Pool>();
  if (!pool && !conv_of(node)) return false;
  const Sliding& sliding = pool ? pool->sliding : conv_of(node)->sliding;
  const Extents window = pool ? pool->window : spatial(evaluate(node.operand(1).shape(), sizes));
  return std::ranges::any_of(all_axes(window.size()), [&](int axis) {
    return max(sliding.before[axis], sliding.after[axis]).evaluate(sizes) >=
           sliding.extent(axis, window[axis]).value();
  });
}

bool transforms_weights(const Layer& layer) {
  const auto is_large = [&](const Output& output) {
    return constant_nodes(layer.graph)[output.value->id] &&
           element_count(evaluate(output.value.shape(), layer.sizes)) > kMostUnborrowedElements;
  };
  return std::ranges::any_of(layer.graph.outputs(), is_large);
}

std::vector<std::string> warnings_about(const Layer& layer) {
  const auto has = [&](const auto& test) { return std::ranges::any_of(layer.graph.nodes(), test); };
  std::vector<std::string> warnings;
  if (transforms_weights(layer))
    warnings.emplace_back("weights are expanded or rearranged in each run");
  if (has(has_zero_epsilon))
    warnings.emplace_back("epsilon is zero, so a row of equal elements may divide by zero");
  if (has([&](Value node) { return has_empty_windows(node, layer.sizes); }))
    warnings.emplace_back("the padding is as wide as the window, so some windows see nothing else");
  return warnings;
}

std::optional<std::string> warning_about(const Step& step, std::string_view kernel) {
  if (step.kernel == "reference") return "it runs on the reference kernel, which is very slow";
  if (step.kernel == "pack") return "an operand is packed in each run, as weights are only once";
  constexpr std::array kCopyByNature = {"concat", "overwrite", "scatter", "append", "recurrent"};
  if (step.kernel != "copy" || std::ranges::count(kCopyByNature, kernel) > 0) return std::nullopt;
  return text("{} bytes are copied in each run, because of their strides", step.bytes / 2);
}

/// Names come from files, go to a terminal, and are pasted between a shell's single quotes.
std::string harmless(std::string words) {
  std::ranges::replace_if(words, [](unsigned char c) { return c < ' ' || c == '\''; }, '?');
  return words;
}

}  // namespace

void LayerLog::add(const Binding& binding, const Kernel& chosen, const KernelInfo& kernel) {
  const Machine& machine = binding.machine;
  const auto layer_with = [&](bool keeps_symbols) {
    return Layer::of(binding.fusion, binding.binder.bindings(), keeps_symbols,
                     [&](Value value) { return binding.binder.read(value).strides(); });
  };
  Layer layer = layer_with(/*keeps_symbols=*/false);
  std::vector<std::string> warnings = warnings_about(layer);
  // Numbers read better than formulas, but a replay must get the same kernel.
  if (const std::string_view if_fixed = kernel_alone(machine, layer); if_fixed != kernel.name) {
    Layer dynamic = layer_with(/*keeps_symbols=*/true);
    if (kernel_alone(machine, dynamic) == kernel.name) {
      layer = std::move(dynamic);
      if (!if_fixed.empty())
        warnings.push_back(text("with fixed sizes it would get the faster {} kernel", if_fixed));
    }
  }
  layer.kernel = kernel.name;
  layer.precision = machine.precision;
  entries_.push_back({&kernel, chosen.forms, to_line(layer), std::move(warnings)});
}

void LayerLog::print(const Schedule& schedule) const {
  auto step = schedule.steps.begin();
  for (auto [kernel, forms, line, warnings] : entries_) {
    const auto first = step;
    std::string form;
    for (; step != schedule.steps.end() && step->origins == &kernel->origins; ++step) {
      if (const auto warning = warning_about(*step, kernel->name)) warnings.push_back(*warning);
      if (std::ranges::count(forms, step->kernel) > 0) form = text(", as {}", step->kernel);
    }
    if (step == first) continue;
    const std::string source = kernel->origins.empty() ? kernel->name : describe(kernel->origins);
    log_line(kLayersTopic, harmless(text("{}  # {}{}", line, source, form)));
    for (const std::string& warning : warnings)
      log_line(kLayersTopic, harmless(text("warning: {}: {}", source, warning)));
  }
}

}  // namespace pippin::cpu
