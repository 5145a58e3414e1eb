#pragma once

#include <limits>

#include "devices/cpu/kernel_list.h"

namespace pippin::cpu {

/// A graph that has been through `prepare_fusion`, divided into kernels, with its weights packed.
class CpuGraph final : public CompiledGraph {
 public:
  static constexpr int64_t kAnyScratch = std::numeric_limits<int64_t>::max();

  CpuGraph(const Machine& machine, Graph graph, Choose choose = Choose::fastest);

  const Machine& machine() const { return machines_[0]; }
  const Graph& graph() const override { return graph_; }
  const std::vector<KernelInfo>& kernels() const override { return kernels_; }

  /// Keeps to the memory limit, and logs the layers.
  Schedule bind(const Call& call) const override;
  /// Does neither. A kernel that wants more scratch memory than this gets fewer threads, or one.
  Schedule try_bind(const Call& call, int64_t most_scratch) const;

 private:
  /// For each fusion, its place among the machines.
  using Seats = std::vector<size_t>;

  Seats seats_for(const Call& call, int64_t most_scratch) const;
  Schedule bind(const Call& call, const Seats& seats, bool logs) const;

  std::vector<Machine> machines_;  // Each has half of the threads of the one before.
  Graph graph_;
  std::vector<Fusion> fusions_;
  Dataflow flow_;
  std::vector<const Kernel*> chosen_;  // For each fusion.
  std::vector<KernelInfo> kernels_;
  std::map<int, PackedWeights> packed_;
};

}  // namespace pippin::cpu
