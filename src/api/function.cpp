#include "pippin/function.h"

#include <algorithm>

#include "api/devices.h"
#include "api/specialise.h"
#include "api/trace_cache.h"
#include "ir/complexity.h"
#include "ops/elementwise.h"
#include "passes/hasten.h"
#include "passes/rewrite.h"
#include "runtime/gpu_memory.h"

namespace pippin {
namespace {

/// "rows: max, subtract, exp, sum, divide", with the ops in the user's words and each named once.
std::string description_of(std::string_view kernel, const Origins& origins) {
  std::vector<std::string> ops;
  for (const auto& origin : origins) {
    if (std::ranges::count(ops, origin->type) == 0) ops.push_back(origin->type);
  }
  return ops.empty() ? std::string(kernel) : text("{}: {}", kernel, joined(ops));
}

Options options_for_tracing(Options options) {
  check(options.function.empty(), "only a Core ML package has functions to choose from");
  options.precision = options.precision.value_or(Precision::declared);
  if (options.precision != Precision::declared && options.precision != Precision::bf16) {
    throw Error("a compiled function's precision is declared or bf16",
                "convert arrays with astype");
  }
  return options;
}

/// A trace's roundings are what its types mean. As casts, they stay at any precision.
Graph with_marks_as_casts(const Graph& graph) {
  return rewrite(graph, [](Value value) {
    const auto* mark = value.as<Mark>();
    return mark ? widen(cast(value.operand(0), mark->as)) : Value();
  });
}

/// The GPU whose memory holds an argument, or -1.
int gpu_of(const TracedCall& call) {
  const auto found = std::ranges::find(call.inputs, Memory::cuda, &TensorView::memory);
  return found == call.inputs.end() ? -1 : found->device;
}

/// What an executable takes: a call's arguments, and then some sizes.
struct Inputs {
  Inputs(const TracedCall& call, const std::vector<Dim>& formulas) : views(call.inputs) {
    for (const Dim& formula : formulas) sizes.push_back(formula.evaluate(call.sizes));
    for (const int64_t& size : sizes) views.emplace_back(&size, DType::i64, Extents());
  }

  std::vector<int64_t> sizes;
  std::vector<TensorView> views;
};

}  // namespace

std::vector<Tensor> CompiledTrace::run_with_some(const TracedCall& call,
                                                 std::span<const TensorView> given) const {
  if (!executable) return {};
  const Inputs inputs(call, sizes);
  NamedViews named;
  for (const TensorView& view : given)
    named.emplace(executable->outputs.at(named.size()).name, view);
  if (gpu < 0) return executable->run_with_some(inputs.views, named);

  check_memory(executable->program(), inputs.views, {});
  // A result that is a plain number goes to the host, wherever the arrays are.
  std::vector<Tensor> results;
  for (const Extents& shape : executable->output_shapes(inputs.views)) {
    const DType dtype = executable->outputs[results.size()].dtype;
    results.push_back(results.size() < given.size() ? Tensor()
                      : trace->returns_number(results.size())
                          ? Tensor(dtype, shape)
                          : new_output(executable->program(), inputs.views, dtype, shape));
  }
  std::vector<TensorView> outputs(given.begin(), given.end());
  outputs.insert(outputs.end(), results.begin() + std::ssize(given), results.end());
  executable->run(inputs.views, outputs);
  return results;
}

void CompiledTrace::run(const TracedCall& call, std::span<const TensorView> results) const {
  const size_t count = trace->graph().outputs().size();
  check(results.size() == count, "the function has {} results, but was given {} buffers", count,
        results.size());
  if (executable) executable->run(Inputs(call, sizes).views, results);
}

std::vector<std::string> CompiledTrace::kernels(const TracedCall& call) const {
  if (!executable) return {};
  std::vector<std::string> descriptions;
  const Program::Stage* stage = executable->program().only_stage();
  if (!stage) {
    for (const Program::Stage& part : executable->program().rounds()[0].stages) {
      for (const KernelInfo& kernel : part.compiled->kernels())
        descriptions.push_back(description_of(kernel.name, kernel.origins));
    }
    return descriptions;
  }

  const Inputs inputs(call, sizes);
  std::vector<TensorView> results;  // A schedule doesn't depend on addresses.
  for (const Extents& shape : executable->output_shapes(inputs.views)) {
    results.emplace_back(nullptr, executable->outputs[results.size()].dtype, shape);
  }
  const Schedule schedule = stage->compiled->bind({call.sizes, inputs.views, results, {}});
  for (const Step& step : schedule.steps)
    descriptions.push_back(description_of(step.kernel, step.origins ? *step.origins : Origins()));
  return descriptions;
}

TraceCache::TraceCache(const Options& options) : settings_(options_for_tracing(options)) {}

void TraceCache::compile(CompiledTrace& entry, const TracedCall& call) const {
  const Graph& graph = entry.trace->graph();
  if (graph.outputs().empty()) return;
  // Work goes to its arguments, and otherwise to the device that suits the first call's sizes.
  Targets targets = entry.gpu >= 0 && settings_.devices == "auto"
                        ? choose_targets(text("cuda:{}", entry.gpu), {}, 1, Precision::declared)
                        : settings_.targets;
  targets.sizes.known = call.sizes;
  ImportedModel model{
      with_sizes_as_inputs(specialise(graph, call.sizes, targets, entry.pinned), entry.sizes)};
  if (settings_.compile.precision != Precision::declared)
    model.graph = with_marks_as_casts(model.graph);
  if (entry.trace->has_gradients) model.graph = hasten_endings(model.graph);
  entry.executable =
      std::make_unique<Executable>("", std::move(model), std::move(targets), settings_.compile);
}

std::shared_ptr<const CompiledTrace> TraceCache::find(const TracedCall& call,
                                                      const Function::Body& body) {
  CompiledTrace wanted{.gpu = gpu_of(call)};
  for (const auto& entry : call.sizes) wanted.is_one.push_back(entry.second == 1);
  {
    const std::lock_guard lock(mutex_);
    for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
      const bool is_alike = (*entry)->gpu == wanted.gpu && (*entry)->is_one == wanted.is_one &&
                            std::ranges::includes(call.sizes, (*entry)->pinned);
      if ((wanted.trace && !is_alike) || !(*entry)->trace->covers(call)) continue;
      if (is_alike) {
        entries_.splice(entries_.begin(), entries_, entry);
        return *entry;
      }
      wanted.trace = (*entry)->trace;
    }
  }

  const bool borrows = settings_.borrows_weights;
  try {
    if (!wanted.trace) wanted.trace = Trace::of(body, call, /*symbolic=*/true, borrows);
    compile(wanted, call);
  } catch (const std::exception& error) {
    if (!is_too_complex(error)) throw;
    wanted = {.trace = Trace::of(body, call, /*symbolic=*/false, borrows),
              .is_one = wanted.is_one,
              .gpu = wanted.gpu};
    compile(wanted, call);
  }

  std::shared_ptr<const CompiledTrace> evicted;  // Destroyed after the lock is released.
  const std::lock_guard lock(mutex_);
  if (entries_.size() == kCapacity) {
    evicted = std::move(entries_.back());
    entries_.pop_back();
  }
  return entries_.emplace_front(std::make_shared<CompiledTrace>(std::move(wanted)));
}

Function::Function(Body body, const Options& options)
    : body_(std::make_shared<Body>(std::move(body))),
      cache_(std::make_shared<TraceCache>(options)) {
  check(*body_ != nullptr, "there is no function to compile");
}

std::vector<Tensor> Function::run(const std::vector<Argument>& arguments) const {
  const TracedCall call(arguments);
  return cache_->find(call, *body_)->run(call);
}

void Function::run(const std::vector<Argument>& arguments,
                   const std::vector<TensorView>& results) const {
  const TracedCall call(arguments);
  cache_->find(call, *body_)->run(call, results);
}

std::vector<std::string> Function::kernels(const std::vector<Argument>& arguments) const {
  const TracedCall call(arguments);
  return cache_->find(call, *body_)->kernels(call);
}

void detail::check_argument_count(size_t taken, size_t given) {
  check(taken == given, "the function takes {} arguments, but was given {}", taken, given);
}

}  // namespace pippin
