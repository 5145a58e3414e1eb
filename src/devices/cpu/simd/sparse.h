#pragma once

#include "devices/cpu/dot_args.h"
#include "pippin/dtype.h"

namespace pippin::cpu::PIPPIN_ISA {

Dot sparse_dot_kernel(DType weights);

}  // namespace pippin::cpu::PIPPIN_ISA
