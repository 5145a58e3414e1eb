#include "devices/cpu/cpu_device.h"

#include "base/processor.h"
#include "devices/cpu/bottleneck.h"
#include "devices/cpu/kernel_list.h"
#include "ops/append.h"
#include "ops/ops.h"
#include "passes/passes.h"

namespace pippin {
namespace cpu {
namespace {

class CpuGraph final : public CompiledGraph {
 public:
  CpuGraph(const Machine& machine, Graph graph)
      : machine_(machine),
        graph_(std::move(graph)),
        fusions_(join_bottlenecks(machine, graph_, fuse(graph_, fusion_rules(machine)))),
        flow_(graph_, fusions_) {
    const auto is_packed = fusion_rules(machine).absorbs;
    std::vector<Value> products;
    std::vector<PackPlan> plans;
    for (const Fusion& fusion : fusions_) {
      const Kernel& kernel = *chosen_.emplace_back(&kernel_for(machine_, fusion));
      kernels_.push_back(describe_kernel(std::string(kernel.name), fusion.nodes()));
      for (const Value node : fusion.nodes()) {
        if (!is_packed(node, 0) && !is_packed(node, 1)) continue;
        products.push_back(node);
        plans.push_back(kernel.plan(machine_, node));
      }
    }
    const std::vector<PackedWeights> packed = pack_constants(plans);
    for (size_t i = 0; i < products.size(); ++i) packed_.emplace(products[i]->id, packed[i]);
  }

  const Graph& graph() const override { return graph_; }
  const std::vector<KernelInfo>& kernels() const override { return kernels_; }

  Schedule bind(const Call& call) const override {
    Binder binder(flow_, call, [&](const Place& from, const Place& to) {
      return copy_step(machine_, from, to);
    });
    for (size_t k = 0; k < fusions_.size(); ++k) {
      binder.begin(fusions_[k], kernels_[k].origins);
      try {
        chosen_[k]->bind({machine_, binder, fusions_[k], packed_});
      } catch (const Error&) {
        within(describe(kernels_[k].origins), [] { throw; });
      }
    }
    return binder.finish();
  }

 private:
  Machine machine_;
  Graph graph_;
  std::vector<Fusion> fusions_;
  Dataflow flow_;
  std::vector<const Kernel*> chosen_;  // For each fusion.
  std::vector<KernelInfo> kernels_;
  std::map<int, PackedWeights> packed_;
};

class CpuDevice final : public Device {
 public:
  explicit CpuDevice(const Machine& machine) : machine_(machine) {}

  std::string_view name() const override { return "cpu"; }

  DeviceTraits traits() const override {
    return {.description = text("{}, {}, {} thread{}", processor_name(), machine_.kernels.name,
                                machine_.threads, machine_.threads == 1 ? "" : "s")};
  }

  /// Softmax, the norms and RoPE have no kernels of their own: decomposed, they fuse into one
  /// program with their neighbours.
  bool supports(Value node) const override {
    const bool has_kernel = (node.as<Attention>() || node.as<Pool>()) && node.dtype() == DType::f32;
    return has_kernel || node.as<Append>() || !node->op.is_composite();
  }

  std::unique_ptr<const CompiledGraph> compile(Graph graph, Precision precision) const override {
    Machine machine = machine_;
    machine.precision = precision;
    return std::make_unique<CpuGraph>(machine, prepare_fusion(graph));
  }

 private:
  Machine machine_;
};

}  // namespace
}  // namespace cpu

std::unique_ptr<Device> make_cpu_device(const cpu::KernelSet& kernels, int threads,
                                        const CpuOptions& options) {
  return std::make_unique<cpu::CpuDevice>(cpu::Machine{kernels, threads, options});
}

}  // namespace pippin
