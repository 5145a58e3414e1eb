#include "api/options.h"

#include <charconv>
#include <cmath>
#include <cstdlib>

#include "api/devices.h"
#include "base/thread_pool.h"
#include "devices/cpu/kernel_set.h"

namespace pippin {
namespace {

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

std::string devices_of(const Options& options) {
  const std::string_view setting =
      options.devices.empty() ? environment("PIPPIN_DEVICES") : options.devices;
  return std::string(setting.empty() ? "auto" : setting);
}

CpuOptions cpu_options_of(const Options& options) {
  check(options.memory_limit >= 0,
        "memory_limit is {}, but must be a count of bytes, or 0 for none", options.memory_limit);
  return {options.memory_limit, options.borrow_weights};
}

}  // namespace

Precision precision_of(const Options& options) {
  if (options.precision) return *options.precision;
  const std::string_view setting = environment("PIPPIN_PRECISION");
  if (setting.empty()) return Precision::automatic;
  return within("PIPPIN_PRECISION", [&] { return parse_precision(setting); });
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

int64_t parse_bytes(std::string_view size) {
  constexpr std::array<std::string_view, 4> kUnits = {"", "K", "M", "G"};
  double number = -1;
  const char* end = std::from_chars(size.begin(), size.end(), number, std::chars_format::fixed).ptr;
  const auto unit = std::ranges::find(kUnits, std::string_view(end, size.end()));
  const double bytes = std::ldexp(number, 10 * static_cast<int>(unit - kUnits.begin()));
  check(unit != kUnits.end() && (bytes == 0 || (bytes >= 1 && bytes < 0x1p63)),
        "expected a count of bytes, or a size such as 64K, 512M or 1.5G, but found \"{}\"", size);
  return static_cast<int64_t>(bytes);
}

Precision parse_precision(std::string_view name) {
  if (name == "auto") return Precision::automatic;
  if (name == "f32") return Precision::f32;
  if (name == "declared") return Precision::declared;
  if (name == "bf16") return Precision::bf16;
  throw Error(text("there is no precision \"{}\"", name), "choose auto, f32, declared or bf16");
}

Settings::Settings(const Options& options)
    : devices(devices_of(options)),
      borrows_weights(options.borrow_weights),
      compile{precision_of(options)},
      targets(choose_targets(devices, options.pins, thread_count(options.threads),
                             compile.precision, cpu_options_of(options))) {}

std::string_view isa() { return cpu::best_kernels().name; }

}  // namespace pippin
