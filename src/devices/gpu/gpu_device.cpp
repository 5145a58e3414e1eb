#include "devices/gpu/gpu_device.h"

#include <algorithm>

#include "devices/gpu/execution.h"
#include "pippin/model.h"
#include "runtime/gpu_memory.h"
#include "runtime/precision.h"

namespace pippin::gpu {
namespace {

Target target_of(const Description& device) {
  return {device.dialect, device.has_libraries, device.has_warp_products};
}

class GpuGraph final : public CompiledGraph, public GpuMemory {
 public:
  GpuGraph(const std::shared_ptr<const Driver>& driver, const Graph& graph, bool narrow)
      : lowering_(graph, target_of(driver->description()), narrow),
        residents_(driver, lowering_),
        flow_(lowering_.graph, lowering_.fusions) {
    flow_.moved_constants = residents_.layouts;
  }

  const Graph& graph() const override { return lowering_.graph; }
  const std::vector<KernelInfo>& kernels() const override { return lowering_.kernels; }
  Schedule bind(const Call& call) const override {
    return gpu::bind(lowering_, flow_, residents_, call);
  }

  bool holds(const TensorView& view) const override {
    check_process(*residents_.driver);
    return residents_.driver->locate(view).has_value();
  }
  std::shared_ptr<void> allocate(int64_t bytes) const override {
    return gpu::allocate(residents_.driver, bytes);
  }

 private:
  Lowering lowering_;
  Residents residents_;
  Dataflow flow_;
};

class GpuDevice final : public Device {
 public:
  GpuDevice(std::shared_ptr<const Driver> driver, Options options)
      : driver_(std::move(driver)), options_(options) {}

  std::string_view name() const override { return driver_->description().name; }

  DeviceTraits traits() const override {
    const Description& device = driver_->description();
    return {device.is_cpu ? DeviceTraits::Kind::cpu : DeviceTraits::Kind::gpu,
            text("{} ({})", device.product, device.compiler), device.memory_bytes,
            device.largest_allocation};
  }

  bool supports(Value node) const override {
    const auto is_f64 = [](Value value) { return value.dtype() == DType::f64; };
    const bool needs_f64 = is_f64(node) || std::ranges::any_of(node->operands, is_f64);
    return has_kernel(node) && (driver_->description().has_f64 || !needs_f64);
  }

  std::string refusal(Value node) const override {
    return has_kernel(node) ? "no f64 arithmetic" : Device::refusal(node);
  }

  std::unique_ptr<const CompiledGraph> compile(Graph graph, Precision precision) const override {
    const bool narrow =
        options_.may_narrow && may_narrow(precision) && driver_->description().prefers_narrow;
    return std::make_unique<GpuGraph>(driver_, graph, narrow);
  }

 private:
  std::shared_ptr<const Driver> driver_;
  Options options_;
};

}  // namespace

std::unique_ptr<Device> make_device(std::shared_ptr<const Driver> driver, Options options) {
  return std::make_unique<GpuDevice>(std::move(driver), options);
}

bool supports(Value node) { return has_kernel(node); }

std::vector<Source> sources_of(const Graph& graph, Dialect dialect, Options options) {
  const bool is_cuda = dialect == Dialect::cuda;
  return Lowering(graph, {dialect, is_cuda, is_cuda}, options.may_narrow).unit.sources();
}

}  // namespace pippin::gpu
