#include "devices/cpu/kernel_set.h"

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "base/fork.h"

namespace pippin::cpu {

// clang-format off
namespace portable { extern const KernelSet kKernels; }
namespace avx2 { extern const KernelSet kKernels; }
namespace avx512 { [[gnu::weak]] extern const KernelSet kKernels; }  // See leaf_kernels.cmake.
namespace neon { extern const KernelSet kKernels; }
// clang-format on

std::span<const KernelSet* const> available_kernels() {
  return once([] {
    std::vector<const KernelSet*> found = {&portable::kKernels};
#if defined(__x86_64__)
    const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                          __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2") &&
                          __builtin_cpu_supports("f16c");
    const bool has_avx512 =
        __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512cd");
    if (has_avx2) found.push_back(&avx2::kKernels);
    if (has_avx2 && has_avx512) found.push_back(&avx512::kKernels);
#elif defined(__aarch64__)
    found.push_back(&neon::kKernels);
#endif
    return found;
  });
}

const KernelSet& best_kernels() {
  const std::span<const KernelSet* const> sets = available_kernels();
  const char* setting = std::getenv("PIPPIN_ISA");
  const std::string_view cap = setting ? setting : "";
  for (const KernelSet* set : sets) {
    if (set->name == cap) return *set;
  }
  // A cap that this processor doesn't reach is no cap.
  if (cap.empty() || cap == "avx2" || cap == "avx512" || cap == "neon") return *sets.back();
  throw Error(text("PIPPIN_ISA is \"{}\"", cap), "choose portable, avx2, avx512 or neon");
}

}  // namespace pippin::cpu
