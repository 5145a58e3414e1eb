#include "runtime/session.h"

#include <algorithm>

#include "base/memory.h"
#include "runtime/arguments.h"
#include "runtime/gpu_memory.h"
#include "runtime/interpreter.h"
#include "runtime/interrupt.h"
#include "runtime/memory_watch.h"
#include "runtime/variants.h"

namespace pippin {
namespace {

constexpr size_t kMaxSchedules = 64;

void append_layouts(std::vector<int64_t>& key, std::span<const TensorView> views) {
  for (const TensorView& view : views) {
    key.push_back(static_cast<int64_t>(view.dtype));
    if (view.memory != Memory::host) {  // A GPU chooses its kernels by alignment too.
      key.insert(key.end(), {-1, view.device, reinterpret_cast<intptr_t>(view.data) % 16});
    }
    for (const Extents* values : {&view.shape, &view.strides}) {
      key.push_back(std::ssize(*values));
      key.insert(key.end(), values->begin(), values->end());
    }
  }
}

}  // namespace

/// Without `sizes`, the stage is the whole model, and its arguments are yet to be checked.
const Schedule& Session::schedule_for(const Program::Stage& stage, const Arguments& call,
                                      const Bindings* sizes) {
  const auto& [inputs, outputs, runner] = call;
  const Graph& graph = stage.compiled->graph();
  const auto check_all = [&] {
    Bindings bindings = sizes ? *sizes : executable_.checked_sizes(inputs);
    check_outputs(graph, bindings, outputs);
    return bindings;
  };
  if (inputs.size() != graph.inputs().size() || outputs.size() != graph.outputs().size())
    check_all();
  check_addresses(graph, inputs, outputs, overlaps_);

  key_.clear();
  append_layouts(key_, inputs);
  append_layouts(key_, outputs);
  if (sizes) {
    for (const std::string& symbol : stage.symbols) key_.push_back(sizes->at(symbol));
  }
  for (const Alias& alias : overlaps_.aliases)
    key_.insert(key_.end(), {alias.output, alias.input, alias.exact});

  std::list<Entry>& recent = recent_[&stage];
  const auto found = std::ranges::find(recent, key_, &Entry::key);
  if (found != recent.end()) {
    recent.splice(recent.begin(), recent, found);
  } else {
    const Bindings bindings = check_all();
    if (!sizes) check_memory(executable_.program(), inputs, outputs);
    recent.push_front({key_, stage.compiled->bind({bindings, inputs, outputs, overlaps_.aliases})});
    if (recent.size() > kMaxSchedules) recent.pop_back();
  }
  return recent.front().schedule;
}

void Session::execute(const Schedule& schedule, const Arguments& call) {
  const int64_t needed = checked_add(schedule.arena_bytes, schedule.scratch_bytes);
  MemoryWatch::note(needed);
  if (needed > memory_bytes_) {
    memory_.reset();
    memory_bytes_ = 0;
    memory_ = allocate(needed);
    memory_bytes_ = needed;
  }
  const Frame frame{schedule.buffers,
                    call.inputs,
                    call.outputs,
                    memory_.get(),
                    memory_.get() + schedule.arena_bytes,
                    &workspaces_,
                    call.runner != nullptr};
  for (const Step& step : schedule.steps) {
    // A device with a workspace queues its steps, and must be left to finish with their memory.
    if (workspaces_.empty() || &step == schedule.steps.data()) check_interrupt();
    try {
      call.runner ? call.runner(step, frame) : step.run(frame);
    } catch (const Error&) {
      within(step.origins ? describe(*step.origins) : "", [] { throw; });
    }
  }
}

void Session::run_whole(const Arguments& call) {
  execute(schedule_for(executable_.program().last_stage(), call, nullptr), call);
}

/// `outputs_for` says where the results go, once their sizes are known.
void Session::run_in_stages(std::span<const TensorView> inputs, const Destination& outputs_for,
                            const StepRunner& runner) {
  const Program& program = executable_.program();
  const Interpreter::StageRunner run_stage = [&](const Program::Stage& stage, const Bindings& sizes,
                                                 auto from, auto to) {
    const Arguments call{from, to, runner};
    execute(schedule_for(stage, call, &sizes), call);
  };
  Bindings sizes = executable_.checked_sizes(inputs);
  check_memory(program, inputs, {});
  check_addresses(program.graph(), inputs, {}, overlaps_);
  Interpreter interpreter(program, std::vector<Interpreter::Held>(inputs.begin(), inputs.end()),
                          std::move(sizes), run_stage);
  interpreter.finish(outputs_for(interpreter.sizes()));
}

void Session::run(std::span<const TensorView> inputs, std::span<const TensorView> outputs,
                  const StepRunner& runner) {
  within_run(executable_.name, [&] {
    if (executable_.variants && !runner) {
      return executable_.variants->suited_to(inputs)->run(inputs, outputs);
    }
    if (executable_.program().only_stage()) return run_whole({inputs, outputs, runner});
    check_memory(executable_.program(), {}, outputs);
    run_in_stages(inputs, [&](const Bindings&) { return outputs; }, runner);
  });
}

std::vector<Tensor> Session::run(std::span<const TensorView> inputs, const StepRunner& runner) {
  return run_with_some(inputs, {}, runner);
}

std::vector<Tensor> Session::run_with_some(std::span<const TensorView> inputs,
                                           const NamedViews& given, const StepRunner& runner) {
  std::vector<Tensor> results;
  std::vector<TensorView> outputs;
  const auto allocate_outputs = [&](const Bindings& sizes) -> std::span<const TensorView> {
    const Program& program = executable_.program();
    for (size_t i = 0; i < executable_.outputs.size(); ++i) {
      const Type& type = program.graph().outputs()[i].value.type();
      const auto found = given.find(executable_.outputs[i].name);
      results.push_back(found != given.end()
                            ? Tensor()
                            : new_output(program, inputs, type.dtype, evaluate(type.shape, sizes)));
      outputs.push_back(found != given.end() ? found->second : results.back().view());
    }
    if (!given.empty()) check_memory(program, {}, outputs);
    outputs.insert(outputs.end(), inputs.end() - std::ssize(executable_.states), inputs.end());
    return outputs;
  };
  within_run(executable_.name, [&] {
    if (executable_.variants && !runner) {
      results = executable_.variants->suited_to(inputs)->run_with_some(inputs, given);
      return;
    }
    if (!executable_.program().only_stage()) return run_in_stages(inputs, allocate_outputs, runner);
    run_whole({inputs, allocate_outputs(executable_.checked_sizes(inputs)), runner});
  });
  return results;
}

}  // namespace pippin
