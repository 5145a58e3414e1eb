#pragma once

#include "ir/scalar.h"

namespace pippin::cpu {

/// Sets `out[i]` to the reference's `fn(a[i], b[i])` wherever `wanted[i]` isn't zero. The leaf
/// kernels leave their rare, hard operands to this, as they may not inline library code themselves.
void compute_where(const float* wanted, Fn fn, const float* a, const float* b, float* out,
                   int64_t count);

}  // namespace pippin::cpu
