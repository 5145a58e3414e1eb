#include "tools/replay.h"

#include <algorithm>
#include <cmath>

#include "api/options.h"
#include "base/memory.h"
#include "devices/cpu/cpu_device.h"
#include "devices/cpu/kernel_set.h"
#include "devices/reference/reference_device.h"
#include "ops/append.h"
#include "ops/blocks.h"
#include "ops/indexing.h"
#include "ops/ops.h"
#include "passes/passes.h"
#include "passes/substitute.h"
#include "runtime/arguments.h"
#include "runtime/layer.h"
#include "runtime/stand_in.h"

namespace pippin {
namespace {

constexpr std::string_view kLogPrefix = "pippin: layers: ";

/// Sums in f32 stay far below this, Winograd's included.
constexpr double kFloatTolerance = 1e-4;
/// Where a result is rounded coarsely, the least error before that can move it by a whole step.
constexpr double kRoundedTolerance = 1e-2;

/// A layer, compiled for one device and bound to its buffers. A model would be simplified first,
/// and could not take formulas for its inputs' sizes.
class BoundLayer {
 public:
  BoundLayer(const Layer& layer, const Device& device, std::span<const TensorView> inputs,
             std::span<const TensorView> outputs)
      : inputs_(inputs), outputs_(outputs) {
    Graph graph =
        expand(substituted(layer.graph, {}), [&](Value node) { return device.supports(node); });
    for (const Requirement& requirement : graph.requirements()) requirement.enforce(layer.sizes);
    check_outputs(graph, layer.sizes, outputs);
    compiled_ = device.compile(std::move(graph), layer.precision);
    schedule_ = compiled_->bind({layer.sizes, inputs, outputs, {}});
    memory_ = allocate(checked_add(schedule_.arena_bytes, schedule_.scratch_bytes));
  }

  const std::vector<KernelInfo>& kernels() const { return compiled_->kernels(); }
  const std::vector<Step>& steps() const { return schedule_.steps; }

  void run() const {
    const Frame frame{schedule_.buffers, inputs_, outputs_, memory_.get(),
                      memory_.get() + schedule_.arena_bytes};
    for (const Step& step : schedule_.steps) step.run(frame);
  }

 private:
  std::span<const TensorView> inputs_;
  std::span<const TensorView> outputs_;
  std::unique_ptr<const CompiledGraph> compiled_;
  Schedule schedule_;
  std::shared_ptr<std::byte> memory_;
};

/// How many places `user` can choose among with `indices`, if it takes them as such.
std::optional<Dim> indexed_size(Value user, Value indices) {
  for (size_t i = 0; i < user->operands.size(); ++i) {
    if (user.operand(i) != indices) continue;
    if (const auto* op = user.as<FlatIndex>()) return op->sizes[i];
    if (const auto* op = user.as<Gather>(); op && i == 1) return user.operand(0).dim(op->axis);
    if (const auto* op = user.as<Scatter>(); op && i == 1) return user.dim(op->axis);
    if (const auto* op = user.as<Append>(); op && i == 2)
      return min(op->used - user.operand(1).dim(2), user.operand(0).dim(2)) + 1;
  }
  return std::nullopt;
}

/// Floats from -1 to 1, bytes of any value, indices in range, and otherwise 0 or 1.
StandIn stand_in_for(Value value, const Extents& strides, const Bindings& sizes) {
  const DType dtype = value.dtype();
  StandIn result{{dtype, shape_of(evaluate(value.shape(), sizes))}, strides};
  result.low = is_float(dtype) ? -1 : dtype == DType::i8 ? INT8_MIN : 0;
  result.high = dtype == DType::i8 ? INT8_MAX : dtype == DType::u8 ? UINT8_MAX : 1;
  for (const Value node : value.graph().nodes()) {
    const auto size = indexed_size(node, value);
    if (!size) continue;
    result.low = 0;
    result.high = static_cast<double>(std::max<int64_t>(size->evaluate(sizes) - 1, 0));
  }
  return result;
}

/// Seeded tensors, and the views of them.
struct Buffers {
  void add(Value value, const Extents& strides, const Bindings& sizes) {
    const uint64_t seed = value.graph().size() + value->id;  // The weights have the lower ones.
    views.push_back(kept.emplace_back(stand_in_for(value, strides, sizes).make(seed)).view);
  }

  std::vector<Literal> kept;
  std::vector<TensorView> views;
};

bool rounds_coarsely(Value node) {
  if (node.as<Blocks>()) return true;
  if (!node->op.flags().elementwise || !is_float(node->operands.back().dtype())) return false;
  const auto is_it = [&](Fn fn) { return is_applied(fn, node); };
  return node.as<Mark>() || !is_float(node.dtype()) || is_narrow(node.dtype()) ||
         std::ranges::any_of(std::array{Fn::floor, Fn::ceil, Fn::round, Fn::trunc}, is_it);
}

double tolerance_for(const Layer& layer) {
  const auto has = [&](const auto& test) { return std::ranges::any_of(layer.graph.nodes(), test); };
  if (has([](Value node) { return node->op.flags().impure; })) return HUGE_VAL;
  if (layer.precision == Precision::bf16 || has(rounds_coarsely)) return kRoundedTolerance;
  const auto is_real = [](const Output& output) { return is_float(output.value.dtype()); };
  return std::ranges::any_of(layer.graph.outputs(), is_real) ? kFloatTolerance : 0;
}

double relative_error(const TensorView& actual, const TensorView& expected) {
  const std::vector<double> found = elements_of<double>(actual);
  const std::vector<double> wanted = elements_of<double>(expected);
  double difference = 0;
  double length = 0;
  for (size_t i = 0; i < found.size(); ++i) {
    if (std::isfinite(found[i]) && std::isfinite(wanted[i])) {
      difference += (found[i] - wanted[i]) * (found[i] - wanted[i]);
      length += wanted[i] * wanted[i];
    } else if (found[i] != wanted[i] && !(std::isnan(found[i]) && std::isnan(wanted[i]))) {
      return HUGE_VAL;
    }
  }
  return difference == 0 ? 0 : std::sqrt(difference / length);
}

Layer read_line(std::string_view line) {
  if (const size_t start = line.find(kLogPrefix); start < line.find('%'))
    line.remove_prefix(start + kLogPrefix.size());
  try {
    check(!line.starts_with("warning: "), "it is a warning about the layer on the line before it");
    return parse_layer(line);
  } catch (const Error& error) {
    throw Error(text("the line is not a layer: {}", error.message()),
                "copy a whole line that PIPPIN_LOG=layers printed, and put it in single quotes");
  }
}

void measure(const BoundLayer& layer, int runs, Replay& report) {
  report.samples_ms = TimingRequest{.runs = runs}.time_runs([&] { layer.run(); });
  report.median_ms = median_of(report.samples_ms);
  for (const KernelInfo& kernel : layer.kernels()) report.kernels.push_back(kernel.name);
  for (const Step& step : layer.steps()) {
    report.steps.emplace_back(step.kernel);
    report.gflops_per_s += static_cast<double>(step.flops) / report.median_ms / 1e6;
    report.gb_per_s += static_cast<double>(step.bytes) / report.median_ms / 1e6;
  }
}

}  // namespace

Replay replay(const ReplayRequest& request) {
  const Layer layer = read_line(request.line);
  const Graph& graph = layer.graph;
  for (const Requirement& requirement : graph.requirements()) requirement.enforce(layer.sizes);
  Buffers inputs;
  Buffers actual;
  Buffers expected;
  for (size_t i = 0; i < graph.inputs().size(); ++i)
    inputs.add(graph.inputs()[i], layer.input_strides[i], layer.sizes);
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    actual.add(graph.outputs()[i].value, layer.output_strides[i], layer.sizes);
    expected.add(graph.outputs()[i].value, {}, layer.sizes);
  }

  const auto cpu = make_cpu_device(cpu::best_kernels(), thread_count(request.threads));
  const BoundLayer fast(layer, *cpu, inputs.views, actual.views);
  fast.run();
  BoundLayer(layer, *make_reference_device(), inputs.views, expected.views).run();

  Replay report{
      .isa = std::string(isa()), .logged_kernel = layer.kernel, .tolerance = tolerance_for(layer)};
  for (size_t i = 0; i < actual.views.size(); ++i)
    report.error = std::max(report.error, relative_error(actual.views[i], expected.views[i]));
  measure(fast, request.runs, report);
  return report;
}

}  // namespace pippin
