#pragma once

#include "devices/cpu/kernels.h"

namespace pippin::cpu {

/// Binds a matmul whose weights are not constant, if it has so few rows or columns that packing
/// them on each run would not pay. Returns whether it did.
bool bind_matvec(const Binding& binding);

}  // namespace pippin::cpu
