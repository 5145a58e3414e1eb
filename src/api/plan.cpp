// A plan is read off the compiled program, so it tells of the kernels that will really run.

#include <algorithm>
#include <cmath>
#include <map>

#include "runtime/executable.h"

namespace pippin {
namespace {

/// A loop's body counts once, and so does each side of a branch.
class Reporter {
 public:
  explicit Reporter(const Executable& executable)
      : executable_(executable), targets_(executable.targets()) {
    add(executable.program());
  }

  Plan plan() {
    Plan plan{.seconds = seconds_, .notes = targets_.notes};
    double total = 0;
    for (const auto& op : executable_.source_ops) total += ops_[op.get()].seconds;
    for (const auto& op : executable_.source_ops) {
      Placement& row = plan.placement.emplace_back(Placement{op->type, op->name});
      const Facts& facts = ops_[op.get()];
      if (!facts.device) continue;
      row.device = targets_.devices[*facts.device]->name();
      for (size_t device = 0; device < targets_.devices.size(); ++device) {
        if (!facts.refused_by.contains(device))
          row.supported.emplace_back(targets_.devices[device]->name());
      }
      row.cost = total > 0 ? facts.seconds / total : 0;
      row.kernel = facts.kernel;
      row.reason = facts.reason.empty() ? "the only device" : facts.reason;
    }
    return plan;
  }

 private:
  /// An op with several nodes goes by its dearest one, preferring those that it shares with no
  /// earlier op.
  struct Facts {
    std::optional<size_t> device;
    std::set<size_t> refused_by;
    std::string reason;
    std::pair<bool, double> most_work{false,
                                      -1};  // Of the node that gave the device and the reason.
    std::string kernel;
    double dearest = -1;  // The seconds of the node that gave the kernel.
    double seconds = 0;
  };

  void add(const Program& program) {
    add_placement(program.graph(), program.placement());
    for (const Program::Round& round : program.rounds()) {
      for (const Program::Stage& stage : round.stages) {
        if (stage.compiled) add_kernels(stage, program.graph());
      }
      for (const auto& [node, subprograms, results] : round.controls) {
        for (const Program& subprogram : subprograms) add(subprogram);
        if (subprograms.empty() || node->origins.empty()) continue;
        Facts& facts = ops_[node->origins[0].get()];
        facts.kernel = node->op.name();
        facts.dearest = HUGE_VAL;  // A cast of its results is not what names it.
        facts.reason = "the host steers control flow";
      }
    }
  }

  void add_placement(const Graph& graph, const Partition& placement) {
    const std::vector<bool> is_constant = constant_nodes(graph);
    const std::vector<Work> work = work_of(graph, likely_kernels(graph), targets_.sizes);
    std::vector<std::vector<std::string>> refused;
    for (const auto& device : targets_.devices) refused.push_back(refusals(*device, graph));

    for (const Value node : graph.nodes()) {
      if (node.as<Input>() || is_constant[node->id]) continue;
      for (const auto& origin : node->origins) {
        Facts& facts = ops_[origin.get()];
        for (size_t device = 0; device < refused.size(); ++device) {
          if (!refused[device][node->id].empty()) facts.refused_by.insert(device);
        }
        const std::pair amount(origin == node->origins[0],
                               work[node->id].operations + work[node->id].bytes);
        if (amount < facts.most_work) continue;
        facts.most_work = amount;
        facts.device = placement.device_of(node);
        if (!placement.reasons.empty()) facts.reason = placement.reasons[node->id];
      }
    }
  }

  void add_kernels(const Program::Stage& stage, const Graph& whole) {
    Costs costs(targets_, stage.device, whole, executable_.precision);
    seconds_ += costs.of(Unit::call, 1);
    for (const auto* values : {&stage.reads, &stage.writes}) {
      for (const Value value : *values)
        seconds_ += costs.of(Unit::transfer, targets_.sizes.bytes(value));
    }
    const std::vector<KernelInfo>& kernels = stage.compiled->kernels();
    const std::vector<Work> work = work_of(stage.compiled->graph(), kernels, targets_.sizes);
    for (const KernelInfo& kernel : kernels) {
      for (const Value node : kernel.nodes) {
        const double seconds = costs.of(work[node->id]);
        seconds_ += seconds;
        if (!node->origins.empty()) ops_[node->origins[0].get()].seconds += seconds;
        for (const auto& origin : node->origins) note_kernel(*origin, stage, kernel, seconds);
      }
    }
  }

  void note_kernel(const SourceOp& op, const Program::Stage& stage, const KernelInfo& kernel,
                   double seconds) {
    Facts& facts = ops_[&op];
    if (!facts.device) {
      facts.device = stage.device;
      facts.reason = "it needs no input, and is computed where it is used";
    }
    if (facts.device != stage.device || seconds < facts.dearest) return;
    facts.dearest = seconds;
    facts.kernel = kernel.name;
  }

  const Executable& executable_;
  const Targets& targets_;
  std::map<const SourceOp*, Facts> ops_;
  double seconds_ = 0;
};

}  // namespace

Plan Model::plan() const {
  return within(executable_->name, [&] { return Reporter(*executable_).plan(); });
}

}  // namespace pippin
