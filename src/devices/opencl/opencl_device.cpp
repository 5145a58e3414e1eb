#include "devices/opencl/opencl_device.h"

#include <algorithm>

#include "base/fork.h"
#include "devices/gpu/unit.h"
#include "devices/opencl/opencl_driver.h"

namespace pippin::opencl {
namespace {

template <class T>
T property(cl_device_id device, cl_device_info name) {
  T value{};
  verify(cl().clGetDeviceInfo(device, name, sizeof value, &value, nullptr), "describe a device");
  return value;
}

template <class Handle>
std::string string_of(auto query, Handle handle, cl_uint name) {
  size_t size = 0;
  verify(query(handle, name, 0, nullptr, &size), "describe a device");
  std::string value(size, '\0');
  verify(query(handle, name, size, value.data(), nullptr), "describe a device");
  return value.c_str();
}

/// Asks how many there are, and then for them. A failure means that there are none.
template <class Handle>
std::vector<Handle> list_of(const auto& query) {
  cl_uint count = 0;
  if (query(0, nullptr, &count) != CL_SUCCESS) return {};
  std::vector<Handle> handles(count);
  if (count > 0) verify(query(count, handles.data(), nullptr), "list its devices");
  return handles;
}

bool is_usable(cl_device_id device) {
  constexpr cl_ulong kSharedBytes = 32 << 10;
  return property<cl_bool>(device, CL_DEVICE_AVAILABLE) &&
         property<cl_bool>(device, CL_DEVICE_COMPILER_AVAILABLE) &&
         property<cl_bool>(device, CL_DEVICE_ENDIAN_LITTLE) &&
         property<size_t>(device, CL_DEVICE_MAX_WORK_GROUP_SIZE) >= gpu::kThreads &&
         property<cl_ulong>(device, CL_DEVICE_LOCAL_MEM_SIZE) >= kSharedBytes;
}

bool is_cpu(cl_device_id device) {
  return (property<cl_device_type>(device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU) != 0;
}

std::shared_ptr<const gpu::Driver> open(cl_device_id device, size_t index) {
  const auto string = [&](cl_uint name) { return string_of(cl().clGetDeviceInfo, device, name); };
  const auto platform = property<cl_platform_id>(device, CL_DEVICE_PLATFORM);
  const std::string platform_name = string_of(cl().clGetPlatformInfo, platform, CL_PLATFORM_NAME);
  const bool divides_exactly = (property<cl_device_fp_config>(device, CL_DEVICE_SINGLE_FP_CONFIG) &
                                CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0;
  const std::string options = divides_exactly ? "-w -cl-fp32-correctly-rounded-divide-sqrt" : "-w";
  const gpu::Description description{
      .name = text("opencl:{}", index),
      .product = string(CL_DEVICE_NAME),
      .compiler = text("{} {} {}", platform_name, string(CL_DRIVER_VERSION), options),
      .dialect = gpu::Dialect::opencl,
      .memory_bytes = property<cl_long>(device, CL_DEVICE_GLOBAL_MEM_SIZE),
      .largest_allocation = property<cl_long>(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE),
      .is_cpu = is_cpu(device),
      .has_f64 = string(CL_DEVICE_EXTENSIONS).find("cl_khr_fp64") != std::string::npos,
      // Asked for a binary, PoCL compiles every kernel, and not only those that are launched.
      .caches_builds = platform_name == "Portable Computing Language",
      .has_libraries = false,
  };
  return make_driver(device, description, options);
}

struct Found {
  explicit Found(std::string absence) : survey{{}, std::move(absence)} {}

  Found() {
    try {
      find();
    } catch (const Error& error) {
      drivers.clear();
      survey = {{}, error.message()};
    }
  }

  void find() {
    const auto platforms = list_of<cl_platform_id>(cl().clGetPlatformIDs);
    check(!platforms.empty(), "libOpenCL.so.1 found no driver, such as a GPU's own or PoCL");
    std::vector<cl_device_id> devices;
    for (const cl_platform_id platform : platforms) {
      const auto query = std::bind_front(cl().clGetDeviceIDs, platform, CL_DEVICE_TYPE_ALL);
      std::ranges::copy_if(list_of<cl_device_id>(query), std::back_inserter(devices), is_usable);
    }
    check(!devices.empty(),
          "no OpenCL driver has a device with a compiler, groups of {} threads and 32 KB of local "
          "memory",
          gpu::kThreads);
    std::ranges::stable_partition(devices, std::not_fn(is_cpu));
    for (const cl_device_id device : devices) {
      drivers.push_back(open(device, drivers.size()));
      survey.devices.push_back(drivers.back()->description());
    }
  }

  Survey survey;
  std::vector<std::shared_ptr<const gpu::Driver>> drivers;
};

/// Never destroyed, since a model may outlive the statics.
const Found& found() {
  static constinit OrphanableMutex opening;
  if (opening.is_orphaned()) {
    return once([] { return Found("this process was forked while its parent opened OpenCL"); });
  }
  const std::lock_guard lock(opening);
  return once([] { return Found(); });
}

}  // namespace

const Survey& survey() { return found().survey; }

std::shared_ptr<const gpu::Driver> driver(int index) {
  const auto& [survey, drivers] = found();
  check(index >= 0 && index < std::ssize(drivers), "there is no device \"opencl:{}\": {}", index,
        drivers.empty() ? survey.absence : text("OpenCL has {}", drivers.size()));
  return drivers[index];
}

}  // namespace pippin::opencl
