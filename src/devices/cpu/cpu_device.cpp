#include "devices/cpu/cpu_device.h"

#include "base/processor.h"
#include "devices/cpu/compressed_view.h"
#include "devices/cpu/kernels.h"
#include "devices/cpu/winograd.h"
#include "ops/indexing.h"
#include "ops/ops.h"
#include "ops/ordering.h"
#include "ops/overwrite.h"
#include "ops/random.h"
#include "ops/recurrent.h"
#include "ops/suppression.h"
#include "passes/passes.h"

namespace pippin {
namespace cpu {
namespace {

bool is_product(Value node) {
  return (node.as<MatMul>() || node.as<Conv>()) && node.dtype() == DType::f32;
}

bool is_recurrence(Value node) { return node.as<Recurrent>() && node.dtype() == DType::f32; }

/// Two matmuls of one input, such as a gated feed-forward pair, can share an epilogue.
bool can_anchor(Value node, std::span<const Value> others) {
  if (!is_product(node) || others.empty()) return is_product(node);
  const Value other = others[0];
  return others.size() == 1 && node.as<MatMul>() && other.as<MatMul>() &&
         node.operand(0) == other.operand(0) && node.operand(1).shape() == other.operand(1).shape();
}

bool is_packed_ahead(Value node, size_t operand) {
  if (reads_compressed(node, operand)) return true;
  return operand == 1 && (is_product(node) || is_recurrence(node)) && constant_weights(node);
}

struct Kernel {
  std::string_view name;
  void (*bind)(const Binding&);
};

Kernel kernel_for(const Fusion& fusion) {
  if (!fusion.anchors.empty()) {
    if (prefers_winograd(fusion.anchors[0])) return {"winograd", bind_winograd};
    if (is_depthwise(fusion.anchors[0])) return {"depthwise", bind_conv};
    return fusion.anchors[0].as<Conv>() ? Kernel{"conv", bind_conv} : Kernel{"matmul", bind_matmul};
  }
  const Value node = fusion.alone;
  if (!node) return {fusion.by_rows ? "rows" : "elementwise", bind_program};
  if (node.as<Attention>()) return {"attention", bind_attention};
  if (node.as<Pool>()) return {"pool", bind_pool};
  if (node.as<Gather>()) return {"gather", bind_gather};
  if (node.as<FlatIndex>()) return {"flat_index", bind_flat_index};
  if (node.as<Scatter>()) return {"scatter", bind_scatter};
  if (node.as<ArgSort>()) return {"argsort", bind_argsort};
  if (node.as<CumSum>()) return {"cumsum", bind_cumsum};
  if (node.as<Suppress>()) return {"suppress", bind_suppress};
  if (node.as<Uniform>()) return {"uniform", bind_uniform};
  if (is_recurrence(node)) return {"recurrent", bind_recurrent};
  if (node.as<Dequantize>() && CompressedView::of(node)) return {"dequantize", bind_dequantize};
  if (node.as<Overwrite>())
    return {"overwrite", [](const Binding& b) { b.binder.overwrite(b.fusion.alone); }};
  if (node.as<Concat>())
    return {"concat", [](const Binding& b) { b.binder.concatenate(b.fusion.alone); }};
  return {node->operands.empty() ? "fill" : "reference", bind_reference};
}

class CpuGraph final : public CompiledGraph {
 public:
  CpuGraph(const Machine& machine, Graph graph)
      : machine_(machine),
        graph_(std::move(graph)),
        fusions_(fuse(graph_, {can_anchor, is_packed_ahead})),
        flow_(graph_, fusions_) {
    std::vector<Value> products;
    for (const Fusion& fusion : fusions_) {
      kernels_.push_back(describe_kernel(std::string(kernel_for(fusion).name), fusion.nodes()));
      for (const Value node : fusion.nodes()) {
        if (is_packed_ahead(node, 0) || is_packed_ahead(node, 1)) products.push_back(node);
      }
    }
    const std::vector<PackedWeights> packed =
        pack_constants(machine_.kernels, machine_.threads, products);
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
        kernel_for(fusions_[k]).bind({machine_, binder, fusions_[k], packed_});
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
    return has_kernel || !node->op.is_composite();
  }

  std::unique_ptr<const CompiledGraph> compile(Graph graph, Precision) const override {
    return std::make_unique<CpuGraph>(machine_, prepare_fusion(graph));
  }

 private:
  Machine machine_;
};

}  // namespace
}  // namespace cpu

std::unique_ptr<Device> make_cpu_device(const cpu::KernelSet& kernels, int threads) {
  return std::make_unique<cpu::CpuDevice>(cpu::Machine{kernels, threads});
}

}  // namespace pippin
