#include "devices/cpu/cpu_device.h"

#include "base/processor.h"
#include "devices/cpu/byte_pool.h"
#include "devices/cpu/cpu_graph.h"
#include "devices/cpu/decoding.h"
#include "devices/cpu/depthwise_gradient.h"
#include "devices/cpu/group_norms.h"
#include "devices/cpu/winograd_gradient.h"
#include "devices/cpu/word_packing.h"
#include "ops/append.h"
#include "ops/attention_gradient.h"
#include "ops/experts.h"
#include "ops/fft.h"
#include "ops/integer_products.h"
#include "ops/moments.h"
#include "ops/ops.h"
#include "ops/recurrent_gradient.h"
#include "ops/resample.h"
#include "ops/to_peaks.h"
#include "passes/passes.h"
#include "runtime/borrowing.h"

namespace pippin {
namespace cpu {
namespace {

class CpuDevice final : public Device {
 public:
  explicit CpuDevice(const Machine& machine) : machine_(machine) {}

  std::string_view name() const override { return "cpu"; }

  DeviceTraits traits() const override {
    return {.description = text("{}, {}, {} thread{}", processor_name(), machine_.kernels.name,
                                machine_.threads, machine_.threads == 1 ? "" : "s")};
  }

  /// Softmax, the norms of rows and RoPE have no kernels of their own: decomposed, they fuse into
  /// one program with their neighbours.
  bool supports(Value node) const override {
    if (is_integer_product(node)) return fits_integer_tile(node);
    if (is_byte_pool(node) || is_winograd_gradient(node) || is_depthwise_gradient(node))
      return true;
    const bool has_kernel = node.as<Attention>() || node.as<Pool>() || node.as<Resample>() ||
                            node.as<Fft>() || node.as<Moments>() || node.as<ExpertMatMul>() ||
                            is_group_norm(node);
    const bool has_backward_kernel = node.as<AttentionGradient>() || node.as<RecurrentGradient>() ||
                                     node.as<ChannelSums>() || node.as<ToPeaks>();
    return ((has_kernel || has_backward_kernel) && node.dtype() == DType::f32) ||
           node.as<Append>() || !node->op.is_composite();
  }

  std::unique_ptr<const CompiledGraph> compile(Graph graph, Precision precision) const override {
    Machine machine = machine_;
    machine.precision = precision;
    graph = prepare_fusion(split_group_norms(prepare_decoding(std::move(graph))));
    const auto lower = [&](Graph g) { return std::make_unique<CpuGraph>(machine, std::move(g)); };
    return machine.options.borrow_weights ? compile_borrowing(std::move(graph), lower)
                                          : lower(std::move(graph));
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
