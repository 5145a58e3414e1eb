#include "devices/cpu/cpu_graph.h"

#include "base/log.h"
#include "devices/cpu/layer_log.h"
#include "devices/cpu/memory_limit.h"
#include "runtime/probe_steps.h"

namespace pippin::cpu {

CpuGraph::CpuGraph(const Machine& machine, Graph graph, Choose choose)
    : graph_(std::move(graph)), fusions_(fusions_of(machine, graph_)), flow_(graph_, fusions_) {
  for (Machine fewer = machine; fewer.threads > 0; fewer.threads /= 2) machines_.push_back(fewer);

  const auto is_packed = fusion_rules(machine).absorbs;
  std::vector<Value> products;
  std::vector<PackPlan> plans;
  for (const Fusion& fusion : fusions_) {
    const Kernel& kernel = *chosen_.emplace_back(&kernel_for(machine, fusion, choose));
    kernels_.push_back(describe_kernel(std::string(kernel.name), fusion.nodes()));
    for (const Value node : fusion.nodes()) {
      if (!is_packed(node, 0) && !is_packed(node, 1)) continue;
      products.push_back(node);
      plans.push_back(kernel.plan(machine, node));
    }
  }
  const std::vector<PackedWeights> packed = pack_constants(plans);
  for (size_t i = 0; i < products.size(); ++i) packed_.emplace(products[i]->id, packed[i]);
}

Schedule CpuGraph::bind(const Call& call) const {
  const auto [substitute, most_scratch] = fit_to_limit(*this, call);
  const CpuGraph& chosen = substitute ? *substitute : *this;
  Schedule schedule =
      chosen.bind(call, chosen.seats_for(call, most_scratch), is_logged(kLayersTopic));
  log_line("memory", text("{} bytes, of which {} are scratch",
                          schedule.arena_bytes + schedule.scratch_bytes, schedule.scratch_bytes));
  if (substitute && !schedule.steps.empty()) {  // The schedule is all that can keep it alive.
    auto& first = schedule.steps[0].run;
    first = [kept = substitute, run = std::move(first)](const Frame& frame) { run(frame); };
  }
  return schedule;
}

Schedule CpuGraph::try_bind(const Call& call, int64_t most_scratch) const {
  return bind(call, seats_for(call, most_scratch), /*logs=*/false);
}

CpuGraph::Seats CpuGraph::seats_for(const Call& call, int64_t most_scratch) const {
  Seats seats(fusions_.size());
  for (size_t seat = 1; seat < machines_.size() && most_scratch != kAnyScratch; ++seat) {
    std::set<const Origins*> too_large;
    for (const Step& step : bind(call, seats, /*logs=*/false).steps) {
      if (step.scratch_bytes > most_scratch) too_large.insert(step.origins);
    }
    if (too_large.empty()) break;
    for (size_t k = 0; k < seats.size(); ++k) {
      if (too_large.contains(&kernels_[k].origins)) seats[k] = seat;
    }
  }
  return seats;
}

Schedule CpuGraph::bind(const Call& call, const Seats& seats, bool logs) const {
  Binder binder(flow_, call,
                [&](const Place& from, const Place& to) { return copy_step(machine(), from, to); });
  const ProbeSteps probes(
      graph_, [](const Frame& frame, const Place& at) { return Tensor::copy_of(frame.view(at)); });
  LayerLog log;
  for (size_t k = 0; k < fusions_.size(); ++k) {
    const Binding binding{machines_[seats[k]], binder, fusions_[k], packed_};
    binder.begin(fusions_[k], kernels_[k].origins);
    try {
      chosen_[k]->bind(binding);
    } catch (const Error&) {
      within(describe(kernels_[k].origins), [] { throw; });
    }
    probes.add(binder, fusions_[k]);
    if (logs) log.add(binding, *chosen_[k], kernels_[k]);
  }
  Schedule schedule = binder.finish();
  if (logs) log.print(schedule);
  return schedule;
}

}  // namespace pippin::cpu
