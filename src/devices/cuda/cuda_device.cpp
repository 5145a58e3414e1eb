#include "devices/cuda/cuda_device.h"

#include <map>
#include <mutex>

#include "base/error.h"
#include "base/fork.h"
#include "base/log.h"
#include "devices/cuda/compiler.h"
#include "devices/cuda/cublas.h"
#include "devices/cuda/cudnn.h"
#include "devices/cuda/stream.h"

namespace pippin::cuda {
namespace {

// Architectures, and a version of the driver.
constexpr int kFirstWithTensorCores = 70;
constexpr int kFirstWithWarpProducts = 80;
constexpr int kFirstToOverlap = 90;
constexpr int kFirstToRecordOverlaps = 12030;

/// What every GPU needs.
struct Installation {
  explicit Installation(const Folders& folders) {
    constexpr std::string_view kDriver = "NVIDIA's driver";
    within(kDriver, [&] { api = std::make_shared<DriverApi>(folders); });
    try {
      nvrtc = std::make_shared<Nvrtc>(folders, api->version);
    } catch (const Error& error) {
      fail("{}: install Pippin's `{}` extra, or the CUDA toolkit", error.message(),
           api->version >= 13000 ? "cuda" : "cuda12");
    }
    // This comes last, since it is slow and denies CUDA to every later fork.
    within(kDriver, [&] {
      api->cuInit(0);
      api->cuDeviceGetCount(&device_count);
      check(device_count > 0, "it finds no GPU");
    });
  }

  int attribute(int which, int index) const {
    int value = 0;
    api->cuDeviceGetAttribute(&value, which, device(index));
    return value;
  }

  CUdevice device(int index) const {
    CUdevice device = 0;
    api->cuDeviceGet(&device, index);
    return device;
  }

  int architecture(int index) const {
    return 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, index) +
           attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, index);
  }

  gpu::Description describe(int index) const {
    std::array<char, 256> product{};
    api->cuDeviceGetName(product.data(), static_cast<int>(product.size()) - 1, device(index));
    size_t bytes = 0;
    api->cuDeviceTotalMem_v2(&bytes, device(index));
    return {.name = text("cuda:{}", index),
            .product = product.data(),
            .compiler = text("CUDA {}.{}, {}", api->version / 1000, api->version % 1000 / 10,
                             Compiler(nvrtc, architecture(index)).description()),
            .dialect = gpu::Dialect::cuda,
            .memory_bytes = static_cast<int64_t>(bytes),
            .largest_allocation = static_cast<int64_t>(bytes),
            .prefers_narrow = architecture(index) >= kFirstWithTensorCores,
            .has_warp_products = architecture(index) >= kFirstWithWarpProducts};
  }

  std::shared_ptr<const DriverApi> api;
  std::shared_ptr<const Nvrtc> nvrtc;
  int device_count = 0;
};

class LoadedModule final : public gpu::Module {
 public:
  LoadedModule(const PrimaryContext& context, const std::string& binary) : context_(context) {
    const PrimaryContext::Scope scope(context);
    const DriverApi& api = context.api();
    module_ = context.hold(make(api.cuModuleLoadData, api.cuModuleUnload, binary.c_str()));
  }

  void* kernel(const std::string& name) const override {
    const PrimaryContext::Scope scope(context_);
    CUfunction function = nullptr;
    within(name,
           [&] { context_.api().cuModuleGetFunction(&function, module_.get(), name.c_str()); });
    return function;
  }

 private:
  const PrimaryContext& context_;
  std::shared_ptr<CUmod_st> module_;
};

/// A library that is large and may be absent, and so is loaded when it is first asked for a plan.
template <class Planner>
class Optional {
 public:
  std::unique_ptr<const gpu::Routine> plan(const Folders& folders, const PrimaryContext& context,
                                           const auto& problem) const {
    if (is_left_out(Planner::kName)) return nullptr;
    const PrimaryContext::Scope scope(context);
    try {
      const Planner* planner = load(folders, context);
      return planner ? planner->plan(problem) : nullptr;
    } catch (const Error& error) {
      log_line("cuda", text("using a generated kernel: {}", error.message()));
      return nullptr;
    }
  }

 private:
  const Planner* load(const Folders& folders, const PrimaryContext& context) const {
    const std::lock_guard lock(mutex_);
    if (!std::exchange(was_tried_, true)) planner_ = std::make_unique<Planner>(folders, context);
    return planner_.get();
  }

  mutable std::mutex mutex_;
  mutable bool was_tried_ = false;
  mutable std::unique_ptr<const Planner> planner_;
};

class CudaDriver final : public gpu::Driver {
 public:
  CudaDriver(Folders folders, const Installation& installation, int index)
      : folders_(std::move(folders)),
        description_(installation.describe(index)),
        compiler_(installation.nvrtc, installation.architecture(index)),
        context_(std::make_shared<PrimaryContext>(installation.api, index)),
        can_overlap_(installation.architecture(index) >= kFirstToOverlap &&
                     installation.api->version >= kFirstToRecordOverlaps) {}

  const gpu::Description& description() const override { return description_; }
  gpu::Allocation allocate(int64_t bytes) const override { return context_->allocate(bytes); }
  std::string build(const gpu::Source& source) const override { return compiler_.build(source); }

  std::unique_ptr<const gpu::Module> load(const std::string& binary) const override {
    return std::make_unique<LoadedModule>(*context_, binary);
  }
  std::unique_ptr<gpu::Queue> make_queue() const override {
    return std::make_unique<Stream>(context_, can_overlap_ && !is_left_out("overlap"));
  }

  std::optional<gpu::Pointer> locate(const TensorView& view) const override {
    if (view.memory != Memory::cuda || view.device != context_->ordinal()) return std::nullopt;
    // A kernel that follows a wild address spoils the context for the whole process.
    if (view.element_count() > 0 && !context_->owns(view.data)) return std::nullopt;
    return gpu::Pointer{view.data};
  }

  std::unique_ptr<const gpu::Routine> plan(const gpu::MatMulProblem& problem) const override {
    return cublas_.plan(folders_, *context_, problem);
  }
  std::unique_ptr<const gpu::Routine> plan(const gpu::ConvProblem& problem) const override {
    return cudnn_.plan(folders_, *context_, problem);
  }
  std::unique_ptr<const gpu::Routine> plan(const gpu::AttentionProblem& problem) const override {
    return cudnn_.plan(folders_, *context_, problem);
  }

 private:
  Folders folders_;
  gpu::Description description_;
  Compiler compiler_;
  std::shared_ptr<const PrimaryContext> context_;
  bool can_overlap_;
  Optional<Cublas> cublas_;
  Optional<Dnn> cudnn_;
};

constinit OrphanableMutex opening;
constexpr const char* kOrphaned = "this process was forked while its parent opened CUDA";

}  // namespace

Survey survey(const Folders& folders) {
  try {
    const Installation installation(folders);
    Survey found;
    for (int index = 0; index < installation.device_count; ++index)
      found.devices.push_back(installation.describe(index));
    return found;
  } catch (const Error& error) {
    return {.absence = error.message()};
  }
}

std::shared_ptr<const gpu::Driver> make_driver(const Folders& folders, int index) {
  return within(text("cuda:{} is not available", index), [&] {
    const Installation installation(folders);
    check(index >= 0 && index < installation.device_count, "the last GPU is cuda:{}",
          installation.device_count - 1);
    return std::make_shared<CudaDriver>(folders, installation, index);
  });
}

const Survey& survey() {
  if (opening.is_orphaned()) return once([] { return Survey{.absence = kOrphaned}; });
  const std::lock_guard lock(opening);
  return once([] { return survey(default_folders()); });
}

std::shared_ptr<const gpu::Driver> driver(int index) {
  check(!opening.is_orphaned(), "cuda:{} is not available: {}", index, kOrphaned);
  // Never destroyed: at exit, NVIDIA's libraries may have gone first.
  auto& drivers = once([] { return std::map<int, std::shared_ptr<const gpu::Driver>>(); });
  const std::lock_guard lock(opening);
  if (!drivers.contains(index)) drivers.emplace(index, make_driver(default_folders(), index));
  return drivers.at(index);
}

}  // namespace pippin::cuda
