#include "support/opencl.h"

#include <cstdlib>
#include <fstream>

#include "base/sha256.h"
#include "devices/cuda/cuda_device.h"
#include "devices/opencl/opencl_device.h"

namespace pippin::test {
namespace {

class NotingDevice final : public Device {
 public:
  explicit NotingDevice(std::shared_ptr<const gpu::Driver> driver)
      : narrows_(driver->description().prefers_narrow),
        device_(gpu::make_device(std::move(driver), {.may_narrow = true})) {}

  std::string_view name() const override { return device_->name(); }
  bool supports(Value node) const override { return device_->supports(node); }

  std::unique_ptr<const CompiledGraph> compile(Graph graph, Precision precision) const override {
    const gpu::Options options{narrows_ && precision == Precision::automatic};
    for (const gpu::Source& source : gpu::sources_of(graph, gpu::Dialect::cuda, options)) {
      const char* folder = std::getenv("PIPPIN_DUMP_CUDA");
      if (noted_cuda_sources().insert(source.text).second && folder) {
        std::ofstream(text("{}/{}.cu", folder, sha256(source.text))) << source.text;
      }
    }
    return device_->compile(std::move(graph), precision);
  }

 private:
  bool narrows_;
  std::unique_ptr<Device> device_;
};

std::string_view setting() {
  const char* value = std::getenv("PIPPIN_TEST_OPENCL");
  return value ? value : "";
}

bool is_left_out = false;

}  // namespace

std::shared_ptr<const gpu::Driver> opencl_driver() {
  if (setting() == "none") return nullptr;
  // PoCL then compiles a kernel once, and not for each size of grid.
  setenv("POCL_WORK_GROUP_SPECIALIZATION", "0", 0);
  if (!is_thorough()) {
    // Its optimiser takes nine tenths of the time that a tiled kernel needs to build.
    setenv("POCL_EXTRA_BUILD_FLAGS", "-cl-opt-disable", 0);
    setenv("POCL_WORK_GROUP_METHOD", "loops", 0);
  }
  return setting().empty() && opencl::survey().devices.empty() ? nullptr : opencl::driver(0);
}

bool is_thorough() { return setting() == "all"; }

std::vector<const Device*> gpu_devices() {
  if (is_left_out || setting() == "none") return {};
  std::vector<const Device*> devices;
  if (opencl_driver()) devices.push_back(&opencl_device());
  if (!cuda::survey().devices.empty()) {
    static const auto device = noting_device(cuda::driver(0));
    devices.push_back(device.get());
  }
  return devices;
}

WithoutGpus::WithoutGpus(bool applies) : were_left_out_(is_left_out) { is_left_out |= applies; }

WithoutGpus::~WithoutGpus() { is_left_out = were_left_out_; }

std::unique_ptr<Device> noting_device(std::shared_ptr<const gpu::Driver> driver) {
  return std::make_unique<NotingDevice>(std::move(driver));
}

const Device& opencl_device() {
  static const auto device = noting_device(opencl_driver());
  return *device;
}

std::set<std::string>& noted_cuda_sources() {
  static std::set<std::string> sources;
  return sources;
}

void expect_on_gpus(const Graph& graph, const Tensors& inputs, const Tensors& expected,
                    Tolerance tolerance, CompileOptions options, uint64_t seed) {
  for (const Device* device : gpu_devices()) {
    SCOPED_TRACE(text("{}, passes {}", device->name(), options.optimise ? "on" : "off"));
    Random random(seed);
    const auto model = compile(graph, *device, options);
    const Tensors results = model->run(views_of(inputs));
    ASSERT_TRUE(agree(results, expected, tolerance));
    ASSERT_TRUE(agree(run_scattered(*model, inputs, random), results));
    ASSERT_TRUE(agree(run_aliased(*model, inputs, random), results));
  }
}

}  // namespace pippin::test
