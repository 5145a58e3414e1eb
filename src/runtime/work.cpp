#include "runtime/work.h"

#include <algorithm>
#include <set>

#include "ops/attention_gradient.h"
#include "ops/delta_rule.h"
#include "ops/dequantize.h"
#include "ops/experts.h"
#include "ops/fft.h"
#include "ops/indexing.h"
#include "ops/integer_products.h"
#include "ops/ops.h"
#include "ops/ordering.h"
#include "ops/overwrite.h"
#include "ops/recurrent.h"
#include "ops/recurrent_gradient.h"
#include "passes/fuse.h"

namespace pippin {
namespace {

// In simple scalar functions, for each element.
constexpr double kTranscendental = 4;
constexpr double kComposite = 5;

/// Only a dense conv of stride 1 can gain on a matmul of as many operations.
bool reuses_windows(Value node) {
  const Conv& op = *conv_of(node);
  const auto is_one = [](int64_t stride) { return stride == 1; };
  return op.groups == 1 && std::ranges::all_of(op.sliding.strides, is_one) &&
         node.operand(1).dim(-1) != 1;
}

Work arithmetic_of(Value node, const TypicalSizes& sizes) {
  const double results = sizes.elements(node);
  if (node.as<MatMul>() || node.as<IntegerMatMul>() || node.as<ExpertMatMul>())
    return {Unit::matmul, 2 * results * sizes.of(node.operand(0).dim(-1))};
  if (const auto* op = node.as<Recurrent>()) {
    const Value x = node.operand(0);
    return {.unit = Unit::matmul,
            .operations = 2 * sizes.elements(x) * sizes.of(node.dim(-1)),
            .steps = sizes.of(x.dim(0)) * (op->cell == Cell::gru ? 2 : 1)};
  }
  if (node.as<DeltaRule>()) {
    const Value keys = node.operand(DeltaRule::k);
    const double rows = sizes.of(node.operand(DeltaRule::v).dim(-1));
    return {.operations = DeltaRule::kFlops * rows * sizes.elements(keys),
            .line_length = sizes.of(keys.dim(1) * keys.dim(-1))};
  }
  if (node.as<RecurrentGradient>()) {
    return {.unit = Unit::matmul,
            .operations = 2 * results * sizes.of(node.dim(-1)),
            .steps = sizes.of(node.dim(0))};
  }
  if (node.as<Scatter>()) return {.line_length = sizes.elements(node.operand(1))};
  if (const auto* op = node.as<CumSum>()) {
    return {.operations = results, .line_length = sizes.of(node.dim(op->axis))};
  }
  if (conv_of(node)) {
    const Value weights = node.operand(1);
    const double window = sizes.elements(weights) / std::max(sizes.of(weights.dim(0)), 1.0);
    return {reuses_windows(node) ? Unit::conv : Unit::matmul, 2 * results * window};
  }
  if (node.as<Attention>()) {
    const double products = sizes.elements(node.operand(0)) + results;
    return {Unit::attention, 2 * products * sizes.of(node.operand(1).dim(-2))};
  }
  if (node.as<AttentionGradient>()) {
    const double products =
        3 * sizes.elements(node.operand(0)) + 2 * sizes.elements(node.operand(3));
    return {Unit::matmul, 2 * products * sizes.of(node.operand(1).dim(-2))};
  }
  if (const auto* op = node.as<Pool>()) {
    double reads = results;
    for (const int64_t size : op->window) reads *= static_cast<double>(size);
    return {Unit::arithmetic, reads};
  }
  if (const auto* op = node.as<Fft>()) {
    return {Unit::arithmetic, 2.5 * results * std::log2(sizes.of(op->length) + 1)};
  }
  if (node->op.flags().data_operands > 0 || node.as<Concat>()) return {};

  double count = results;
  for (const Value operand : node->operands) count = std::max(count, sizes.elements(operand));
  const auto* op = node.as<Apply>();
  if (op && info(op->fn).domain == FnInfo::Domain::floats) count *= kTranscendental;
  return {Unit::arithmetic, node->op.is_composite() ? count * kComposite : count};
}

class Counter {
 public:
  Counter(const Graph& graph, std::span<const KernelInfo> kernels, const TypicalSizes& sizes)
      : sizes_(sizes),
        is_constant_(constant_nodes(graph)),
        kernel_of_(graph.size()),
        is_stored_(graph.size()),
        work_(graph.size()) {
    for (const KernelInfo& kernel : kernels) {
      for (const Value node : kernel.nodes) kernel_of_[node->id] = &kernel;
    }
    for (const KernelInfo& kernel : kernels) count(kernel);
    for (const Output& output : graph.outputs()) store(source_of(output.value).value);
  }

  std::vector<Work> take() { return std::move(work_); }

 private:
  /// What lies in memory behind a value, and how many of its elements the value shows.
  struct Source {
    Value value;
    double elements;
  };

  Source source_of(Value value) const {
    double elements = sizes_.elements(value);
    while (!kernel_of_[value->id] && (value->op.is_view() || is_widening(value))) {
      value = value.operand(0);
      elements = std::min(elements, sizes_.elements(value));
    }
    return {value, elements};
  }

  double element_bytes(Value value) const {
    const auto* packed = kernel_of_[value->id] ? nullptr : value.as<Dequantize>();
    return packed ? packed->bits / 8.0 : static_cast<double>(size_of(value.dtype()));
  }

  /// Returns whether this is the first time. An overwrite writes only its part.
  bool store(Value value) {
    if (is_stored_[value->id]) return false;
    is_stored_[value->id] = true;
    const Value written = value.as<Overwrite>() ? value.operand(1) : value;
    if (kernel_of_[value->id]) work_[value->id].bytes += sizes_.bytes(written);
    return true;
  }

  void count(const KernelInfo& kernel) {
    std::set<int> seen;
    for (const Value node : kernel.nodes) {
      Work& work = work_[node->id] = arithmetic_of(node, sizes_);
      work.starts_kernel = node == kernel.nodes[0];
      // A selection, such as a gather, reads no more than it gives.
      const Value given = node.as<Overwrite>() ? node.operand(1) : node;
      const bool selects = node->op.flags().data_operands > 0;
      for (const Value operand : node->operands) {
        if (kernel_of_[operand->id] == &kernel || !seen.insert(operand->id).second) continue;
        const auto [source, shown] = source_of(operand);
        const double each = element_bytes(source);
        work.bytes += each * (selects ? std::min(shown, sizes_.elements(given)) : shown);
        if (store(source) && is_constant_[source->id]) {
          work.weight_bytes += each * sizes_.elements(source);
        }
      }
    }
  }

  const TypicalSizes& sizes_;
  std::vector<bool> is_constant_;
  std::vector<const KernelInfo*> kernel_of_;
  std::vector<bool> is_stored_;
  std::vector<Work> work_;
};

}  // namespace

double TypicalSizes::of(const Dim& size) const {
  Symbols symbols;
  size.collect_symbols(symbols);
  Bindings bindings;
  for (const std::string& symbol : symbols) {
    bindings[symbol] = known.contains(symbol) ? known.at(symbol) : kUnknown;
  }
  return static_cast<double>(std::max<int64_t>(size.evaluate(bindings), 0));
}

double TypicalSizes::elements(Value value) const {
  double count = 1;
  for (const Dim& size : value.shape()) count *= of(size);
  return count;
}

double TypicalSizes::bytes(Value value) const {
  return elements(value) * static_cast<double>(size_of(value.dtype()));
}

std::vector<Work> work_of(const Graph& graph, std::span<const KernelInfo> kernels,
                          const TypicalSizes& sizes) {
  return Counter(graph, kernels, sizes).take();
}

std::vector<KernelInfo> likely_kernels(const Graph& graph) {
  const std::vector<bool> is_constant = constant_nodes(graph);
  const auto can_anchor = [](Value node, std::span<const Value> others) {
    return (node.as<MatMul>() || node.as<Conv>() || is_integer_product(node)) && others.empty();
  };
  const auto absorbs = [&](Value node, size_t index) {
    return is_constant[node.operand(index)->id];
  };
  std::vector<KernelInfo> kernels;
  for (const Fusion& fusion : fuse(graph, {can_anchor, absorbs})) {
    kernels.push_back({.nodes = fusion.nodes()});
  }
  return kernels;
}

std::vector<bool> constant_nodes(const Graph& graph) {
  std::vector<bool> is_constant(graph.size());
  for (const Value node : graph.nodes()) {
    is_constant[node->id] = !node.as<Input>() && !node->op.flags().impure &&
                            std::ranges::all_of(node->operands, [&](Value operand) {
                              return is_constant[operand->id];
                            });
  }
  return is_constant;
}

}  // namespace pippin
