#pragma once

#include "devices/cpu/dot_args.h"
#include "devices/cpu/leaves.h"

namespace pippin::cpu::PIPPIN_ISA {

Dot dot_kernel(DType weights);

}  // namespace pippin::cpu::PIPPIN_ISA
