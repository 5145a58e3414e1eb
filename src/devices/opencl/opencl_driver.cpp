#include "devices/opencl/opencl_driver.h"

#include <map>
#include <mutex>

#include "base/error.h"

namespace pippin::opencl {
namespace {

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cl_int(CL_API_CALL*)(Handle)>;

/// Calls a function that returns a handle, and has its status as the last parameter.
template <class Function, class... Arguments>
auto create(std::string_view action, Function function, Arguments... arguments) {
  cl_int status = CL_SUCCESS;
  const auto handle = function(arguments..., &status);
  verify(status, action);
  return handle;
}

/// OpenCL keeps a kernel's arguments in the kernel, so only one thread at a time may launch it.
struct Kernel {
  Owned<cl_kernel> handle;
  std::mutex mutex{};
};

class Module final : public gpu::Module {
 public:
  explicit Module(Owned<cl_program> program) : program_(std::move(program)) {}

  void* kernel(const std::string& name) const override {
    const std::lock_guard lock(mutex_);
    auto found = kernels_.find(name);
    if (found == kernels_.end()) {
      const cl_kernel handle =
          create("find a kernel", cl().clCreateKernel, program_.get(), name.c_str());
      found = kernels_.try_emplace(name, Owned<cl_kernel>(handle, cl().clReleaseKernel)).first;
    }
    return &found->second;
  }

 private:
  Owned<cl_program> program_;
  mutable std::mutex mutex_;
  mutable std::map<std::string, Kernel> kernels_;
};

class Queue final : public gpu::Queue {
 public:
  explicit Queue(cl_command_queue queue) : queue_(queue, cl().clReleaseCommandQueue) {}

  void upload(const void* from, gpu::Pointer to, int64_t bytes) override {
    verify(cl().clEnqueueWriteBuffer(queue_.get(), static_cast<cl_mem>(to.base), CL_FALSE,
                                     to.offset, bytes, from, 0, nullptr, nullptr),
           "copy to the device");
  }

  void download(gpu::Pointer from, void* to, int64_t bytes) override {
    verify(cl().clEnqueueReadBuffer(queue_.get(), static_cast<cl_mem>(from.base), CL_FALSE,
                                    from.offset, bytes, to, 0, nullptr, nullptr),
           "copy from the device");
  }

  void launch(const gpu::Launch& launch) override {
    auto& [handle, mutex] = *static_cast<Kernel*>(launch.kernel);
    const std::lock_guard lock(mutex);
    cl_uint index = 0;
    for (void* const& buffer : launch.buffers) {
      verify(cl().clSetKernelArg(handle.get(), index++, sizeof(cl_mem), &buffer), "pass a buffer");
    }
    verify(cl().clSetKernelArg(handle.get(), index, launch.words.size_bytes(), launch.words.data()),
           "pass a kernel's arguments");
    const size_t threads = launch.threads;
    const size_t all_threads = launch.groups * threads;
    verify(cl().clEnqueueNDRangeKernel(queue_.get(), handle.get(), 1, nullptr, &all_threads,
                                       &threads, 0, nullptr, nullptr),
           "launch a kernel");
  }

  void finish() override { verify(cl().clFinish(queue_.get()), "finish its work"); }

 private:
  Owned<cl_command_queue> queue_;
};

/// Where the implementation caches its builds, a "binary" is the source itself.
class Driver final : public gpu::Driver {
 public:
  Driver(cl_device_id device, gpu::Description description, std::string options)
      : device_(device), description_(std::move(description)), options_(std::move(options)) {}

  const gpu::Description& description() const override { return description_; }

  gpu::Allocation allocate(int64_t bytes) const override {
    // PoCL otherwise allocates at first use, and aborts if that fails.
    const cl_mem_flags flags =
        CL_MEM_READ_WRITE | (description_.is_cpu ? CL_MEM_ALLOC_HOST_PTR : 0);
    return {create(text("allocate {} bytes", bytes), cl().clCreateBuffer, context(), flags,
                   static_cast<size_t>(bytes), nullptr),
            cl().clReleaseMemObject};
  }

  std::string build(const gpu::Source& source) const override {
    if (description_.caches_builds) return source.text;
    const Owned<cl_program> program = built(from_source(source.text));
    size_t size = 0;
    verify(
        cl().clGetProgramInfo(program.get(), CL_PROGRAM_BINARY_SIZES, sizeof size, &size, nullptr),
        "measure a binary");
    std::string binary(size, '\0');
    char* data = binary.data();
    verify(cl().clGetProgramInfo(program.get(), CL_PROGRAM_BINARIES, sizeof data, &data, nullptr),
           "read a binary");
    return binary;
  }

  std::unique_ptr<const gpu::Module> load(const std::string& binary) const override {
    return std::make_unique<Module>(
        built(description_.caches_builds ? from_source(binary) : from_binary(binary)));
  }

  std::unique_ptr<gpu::Queue> make_queue() const override {
    return std::make_unique<Queue>(create("make a queue", cl().clCreateCommandQueue, context(),
                                          device_, cl_command_queue_properties{0}));
  }

 private:
  cl_context context() const {
    const std::lock_guard lock(mutex_);
    if (!context_) {
      context_ =
          create("open the device", cl().clCreateContext, nullptr, 1U, &device_, nullptr, nullptr);
    }
    return context_;
  }

  cl_program from_source(const std::string& source) const {
    const char* data = source.c_str();
    return create("read a source", cl().clCreateProgramWithSource, context(), 1U, &data, nullptr);
  }

  cl_program from_binary(const std::string& binary) const {
    const auto* data = reinterpret_cast<const unsigned char*>(binary.data());
    const size_t size = binary.size();
    return create("load a binary", cl().clCreateProgramWithBinary, context(), 1U, &device_, &size,
                  &data, nullptr);
  }

  Owned<cl_program> built(cl_program handle) const {
    Owned<cl_program> program(handle, cl().clReleaseProgram);
    const cl_int status =
        cl().clBuildProgram(handle, 1, &device_, options_.c_str(), nullptr, nullptr);
    if (status == CL_BUILD_PROGRAM_FAILURE) {
      size_t size = 0;
      cl().clGetProgramBuildInfo(handle, device_, CL_PROGRAM_BUILD_LOG, 0, nullptr, &size);
      std::string log(size, '\0');
      cl().clGetProgramBuildInfo(handle, device_, CL_PROGRAM_BUILD_LOG, size, log.data(), nullptr);
      fail("OpenCL could not build the kernels:\n{}", log.c_str());
    }
    verify(status, "build the kernels");
    return program;
  }

  cl_device_id device_;
  gpu::Description description_;
  std::string options_;
  mutable std::mutex mutex_;
  mutable cl_context context_ = nullptr;  // It lasts as long as the process.
};

}  // namespace

std::shared_ptr<const gpu::Driver> make_driver(cl_device_id device, gpu::Description description,
                                               std::string build_options) {
  return std::make_shared<Driver>(device, std::move(description), std::move(build_options));
}

}  // namespace pippin::opencl
