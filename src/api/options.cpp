#include "api/options.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>

#include "base/thread_pool.h"
#include "devices/cpu/cpu_device.h"
#include "devices/reference/reference_device.h"

namespace pippin {
namespace {

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

int thread_count(int requested) {
  const std::string_view setting = environment("PIPPIN_THREADS");
  if (requested == 0 && !setting.empty()) {
    const auto [end, problem] = std::from_chars(setting.begin(), setting.end(), requested);
    check(problem == std::errc{} && end == setting.end(),
          "PIPPIN_THREADS is \"{}\", which is not a count", setting);
  }
  check(requested >= 0 && requested <= kMaxThreads,
        "threads is {}, but must be from 1 to {}, or 0 for one on each core", requested,
        kMaxThreads);
  return requested == 0 ? default_thread_count() : requested;
}

/// The list of built-in devices.
std::unique_ptr<Device> make_device(std::string_view name, int threads) {
  // Core ML's compute units are a choice among the devices that there are.
  constexpr std::array kCpuNames = {"",         "auto",        "cpu",       "ALL",
                                    "CPU_ONLY", "CPU_AND_GPU", "CPU_AND_NE"};
  if (std::find(kCpuNames.begin(), kCpuNames.end(), name) != kCpuNames.end()) {
    return make_cpu_device(cpu::best_kernels(), threads);
  }
  if (name == "reference") return make_reference_device();
  throw Error(text("there is no device \"{}\"", name), "the devices are cpu and reference");
}

}  // namespace

Precision parse_precision(std::string_view name) {
  if (name == "auto") return Precision::automatic;
  if (name == "f32") return Precision::f32;
  if (name == "declared") return Precision::declared;
  throw Error(text("there is no precision \"{}\"", name), "choose auto, f32 or declared");
}

Settings::Settings(const Options& options)
    : device(make_device(options.devices.empty() ? environment("PIPPIN_DEVICES") : options.devices,
                         thread_count(options.threads))) {
  const std::string_view precision = environment("PIPPIN_PRECISION");
  if (options.precision) {
    compile.precision = *options.precision;
  } else if (!precision.empty()) {
    compile.precision = within("PIPPIN_PRECISION", [&] { return parse_precision(precision); });
  }
}

std::string_view isa() { return cpu::best_kernels().name; }

}  // namespace pippin
