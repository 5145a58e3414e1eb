#include "api/devices.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <mutex>

#include "api/external_device.h"
#include "base/fork.h"
#include "devices/cpu/kernel_set.h"
#include "devices/cuda/cuda_device.h"
#include "devices/opencl/opencl_device.h"
#include "devices/reference/reference_device.h"
#include "runtime/precision.h"

namespace pippin {
namespace {

using Kind = DeviceTraits::Kind;
using Registered = std::vector<std::shared_ptr<const experimental::Device>>;

struct GpuApi {
  std::string_view name;
  /// Loads the API's library.
  const std::vector<gpu::Description>& (*devices)();
  const std::string& (*absence)();
  std::unique_ptr<Device> (*make)(int index, gpu::Options options);

  std::string name_of(size_t index) const { return text("{}:{}", name, index); }
};

/// In order of preference, since two may drive the same GPU.
constexpr std::array<GpuApi, 2> kGpuApis = {{
    {"cuda", []() -> auto& { return cuda::survey().devices; },
     []() -> auto& { return cuda::survey().absence; }, cuda::make_device},
    {"opencl", []() -> auto& { return opencl::survey().devices; },
     []() -> auto& { return opencl::survey().absence; }, opencl::make_device},
}};

/// A GPU's call and transfers would eat most of what it could save on a quicker model.
constexpr double kWorthAGpuSeconds = 1e-3;

/// Whether the kernel has a driver for any GPU, or the user has said where CUDA is. Asking OpenCL
/// takes longer than loading most models.
bool may_have_gpu() {
  if (const char* path = std::getenv("PIPPIN_CUDA_PATH"); path && *path != 0) return true;
  return once([] {
    return std::ranges::any_of(std::array{"/dev/nvidiactl", "/dev/dri", "/dev/kfd", "/dev/dxg",
                                          "/dev/mali0", "/dev/kgsl-3d0"},
                               [](const char* path) {
                                 std::error_code ignored;
                                 return std::filesystem::exists(path, ignored);
                               });
  });
}

/// The one GPU that "auto" considers, or null.
const gpu::Description* preferred_gpu() {
  if (!may_have_gpu()) return nullptr;
  for (const GpuApi& api : kGpuApis) {
    for (const gpu::Description& found : api.devices()) {
      if (!found.is_cpu) return &found;
    }
  }
  return nullptr;
}

class Registry {
 public:
  Registered all() const {
    const std::lock_guard lock(mutex_);
    return devices_;
  }

  /// Returns whether the name was free.
  bool add(const std::shared_ptr<const experimental::Device>& device) {
    const std::lock_guard lock(mutex_);
    if (std::ranges::count(devices_, device->name(), &experimental::Device::name) > 0) return false;
    devices_.push_back(device);
    return true;
  }

 private:
  mutable ForkSafeMutex mutex_;
  Registered devices_;
};

constinit Registry registry;

std::vector<std::string> built_in_names() {
  std::vector<std::string> names = {"cpu", "reference"};
  for (const GpuApi& api : kGpuApis) names.emplace_back(api.name);
  return names;
}

class Chooser {
 public:
  Chooser(int threads, Precision precision, const CpuOptions& cpu_options = {})
      : threads_(threads), precision_(precision), cpu_options_(cpu_options) {}

  Targets choose(std::string_view devices, std::span<const Pin> pins) {
    if (devices == "auto") {
      add_units("auto", /*gpu=*/true, /*accelerators=*/true);
    } else if (devices == "ALL" || devices == "CPU_ONLY" || devices == "CPU_AND_GPU" ||
               devices == "CPU_AND_NE") {
      add_units(devices, devices == "ALL" || devices == "CPU_AND_GPU",
                devices == "ALL" || devices == "CPU_AND_NE");
    } else {
      add_list(devices);
    }
    const size_t listed = targets_.devices.size();
    for (const Pin& pin : pins) targets_.pins.push_back({pin.pattern, add(pin.device)});
    targets_.reserved = targets_.devices.size() - listed;
    if (cpu_options_.memory_limit > 0 || cpu_options_.borrow_weights) measure_on_a_plain_cpu();
    return std::move(targets_);
  }

 private:
  /// Rates are kept for other models, so this one's options must not colour them.
  void measure_on_a_plain_cpu() {
    const std::shared_ptr<const Device> plain = make_cpu_device(cpu::best_kernels(), threads_);
    targets_.rate = [plain](const Device& device, Unit unit, bool is_narrow) {
      return measured_rate(device.name() == plain->name() ? *plain : device, unit, is_narrow);
    };
  }

  void add_list(std::string_view list) {
    for (size_t start = 0; start <= list.size();) {
      const std::string_view name = list.substr(start, list.find(',', start) - start);
      add(name);
      start += name.size() + 1;
    }
    std::ranges::stable_partition(targets_.devices,
                                  [](const auto& device) { return device->name() == "cpu"; });
  }

  /// The CPU, and whichever of the others there are.
  void add_units(std::string_view units, bool gpu, bool accelerators) {
    add("cpu");
    const auto open = [threads = threads_, precision = precision_] {
      return Chooser(threads, precision).open_preferred_gpu();
    };
    if (units == "auto") {
      if (may_have_gpu()) targets_.optional_gpu = {open, kWorthAGpuSeconds};
    } else if (gpu && preferred_gpu()) {
      targets_.optional_gpu = {open};
    } else if (gpu) {
      targets_.notes.push_back(text("{}: there is no GPU", units));
    }
    if (!accelerators) return;
    const Registered registered = registry.all();
    for (const auto& device : registered) add(device->name());
    if (registered.empty() && units != "auto") {
      targets_.notes.push_back(text("{}: there is no neural accelerator", units));
    }
  }

  std::shared_ptr<const Device> open_preferred_gpu() const {
    const gpu::Description* found = preferred_gpu();
    if (!found) return nullptr;
    check(found->process == getpid(), "this process is a fork of the one that opened {}",
          found->name);
    return make(found->name);
  }

  /// Returns the name that the device goes by.
  std::string add(std::string_view name) {
    std::shared_ptr<const Device> device = make(name);
    const auto is_same = [&](const auto& other) { return other->name() == device->name(); };
    if (std::ranges::none_of(targets_.devices, is_same)) targets_.devices.push_back(device);
    return std::string(device->name());
  }

  std::unique_ptr<Device> make(std::string_view name) const {
    if (name == "cpu") return make_cpu_device(cpu::best_kernels(), threads_, cpu_options_);
    if (name == "reference") return make_reference_device();
    for (const GpuApi& api : kGpuApis) {
      if (name.substr(0, name.find(':')) == api.name) return make_gpu(api, name);
    }
    std::vector<std::string> names = built_in_names();
    for (const auto& device : registry.all()) {
      if (names.emplace_back(device->name()) == name) return adapt(device, precision_);
    }
    throw Error(text("there is no device \"{}\"", name), text("choose among {}", joined(names)));
  }

  std::unique_ptr<Device> make_gpu(const GpuApi& api, std::string_view name) const {
    std::vector<std::string> names;
    for (int index = 0; index < std::ssize(api.devices()); ++index) {
      if (names.emplace_back(api.name_of(index)) == name || name == api.name)
        return api.make(index, {.may_narrow = may_narrow(precision_)});
    }
    fail("there is no device \"{}\": {}", name,
         names.empty() ? api.absence() : text("{} has only {}", api.name, joined(names)));
  }

  int threads_;
  Precision precision_;
  CpuOptions cpu_options_;
  Targets targets_;
};

void list_gpus(const GpuApi& api, std::vector<DeviceListing>& all) {
  if (api.devices().empty()) all.push_back({std::string(api.name), false, {}, api.absence()});
  const gpu::Description* preferred = preferred_gpu();
  for (size_t index = 0; index < api.devices().size(); ++index) {
    const gpu::Description& found = api.devices()[index];
    DeviceListing listing{
        api.name_of(index),
        true,
        {found.is_cpu ? Kind::cpu : Kind::gpu, found.product, found.memory_bytes}};
    if (found.is_cpu) {
      listing.remark = "auto never uses it, since it is the host's own CPU";
    } else if (&found != preferred) {
      listing.remark = "used only by name";
    }
    all.push_back(std::move(listing));
  }
}

}  // namespace

std::vector<DeviceListing> list_devices(int threads) {
  std::vector<DeviceListing> all = {
      {"cpu", true, make_cpu_device(cpu::best_kernels(), threads)->traits()}};
  for (const GpuApi& api : kGpuApis) list_gpus(api, all);
  for (const auto& device : registry.all()) {
    all.push_back({device->name(), true, adapt(device, Precision::automatic)->traits()});
  }
  all.push_back({"reference", true, {Kind::cpu, "plain scalar code"}, "used only by name"});
  return all;
}

Targets choose_targets(std::string_view devices, std::span<const Pin> pins, int threads,
                       Precision precision, const CpuOptions& cpu_options) {
  return Chooser(threads, precision, cpu_options).choose(devices, pins);
}

void experimental::register_device(std::shared_ptr<const Device> device) {
  check(device != nullptr, "there is no device to register");
  const std::string name = device->name();
  check(
      !name.empty() && name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") == name.npos,
      "a device's name must be lower-case letters, digits and underscores, but is \"{}\"", name);
  check(name != "auto" && std::ranges::count(built_in_names(), name) == 0 && registry.add(device),
        "the device name \"{}\" is taken", name);
}

}  // namespace pippin
