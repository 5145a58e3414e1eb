#include "runtime/session.h"

#include <algorithm>

#include "base/memory.h"
#include "runtime/arguments.h"

namespace pippin {
namespace {

constexpr size_t kMaxSchedules = 64;

void append_layouts(std::vector<int64_t>& key, std::span<const TensorView> views) {
  for (const TensorView& view : views) {
    key.push_back(static_cast<int64_t>(view.dtype));
    for (const Extents* values : {&view.shape, &view.strides}) {
      key.push_back(std::ssize(*values));
      key.insert(key.end(), values->begin(), values->end());
    }
  }
}

}  // namespace

const Schedule& Session::schedule_for(std::span<const TensorView> inputs,
                                      std::span<const TensorView> outputs) {
  const Graph& graph = executable_.compiled->graph();
  const auto check_all = [&] {
    Bindings bindings = check_inputs(graph, inputs);
    check_outputs(graph, bindings, outputs);
    return bindings;
  };
  if (inputs.size() != graph.inputs().size() || outputs.size() != graph.outputs().size())
    check_all();
  check_addresses(graph, inputs, outputs, aliases_);

  key_.clear();
  append_layouts(key_, inputs);
  append_layouts(key_, outputs);
  for (const Alias& alias : aliases_)
    key_.insert(key_.end(), {alias.output, alias.input, alias.exact});

  const auto is_it = [&](const Entry& entry) { return entry.key == key_; };
  const auto found = std::find_if(recent_.begin(), recent_.end(), is_it);
  if (found != recent_.end()) {
    recent_.splice(recent_.begin(), recent_, found);
  } else {
    const Bindings bindings = check_all();
    recent_.push_front({key_, executable_.compiled->bind({bindings, inputs, outputs, aliases_})});
    if (recent_.size() > kMaxSchedules) recent_.pop_back();
  }
  return recent_.front().schedule;
}

void Session::run(std::span<const TensorView> inputs, std::span<const TensorView> outputs,
                  const StepRunner& runner) {
  within(executable_.name, [&] {
    const Schedule& schedule = schedule_for(inputs, outputs);
    const int64_t needed = checked_add(schedule.arena_bytes, schedule.scratch_bytes);
    if (needed > memory_bytes_) {
      memory_.reset();
      memory_bytes_ = 0;
      memory_ = allocate(needed);
      memory_bytes_ = needed;
    }
    const Frame frame{schedule.buffers, inputs, outputs, memory_.get(),
                      memory_.get() + schedule.arena_bytes};
    for (const Step& step : schedule.steps) {
      try {
        runner ? runner(step, frame) : step.run(frame);
      } catch (const Error&) {
        within(step.origins ? describe(*step.origins) : "", [] { throw; });
      }
    }
  });
}

}  // namespace pippin
