#include "devices/cpu/rare_operands.h"

namespace pippin::cpu {

void compute_where(const float* wanted, Fn fn, const float* a, const float* b, float* out,
                   int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    if (wanted[i] != 0) out[i] = static_cast<float>(compute(fn, double{a[i]}, double{b[i]}));
  }
}

}  // namespace pippin::cpu
