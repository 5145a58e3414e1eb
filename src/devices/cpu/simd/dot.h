#pragma once

#include "devices/cpu/dot_args.h"
#include "devices/cpu/requantize_args.h"

namespace pippin::cpu::PIPPIN_ISA {

Dot dot_kernel(DType weights);
Dot word_dot_kernel(Arithmetic arithmetic);
Loop words_loop(DType from, Arithmetic arithmetic);
void requantize(const RequantizeArgs& given);

}  // namespace pippin::cpu::PIPPIN_ISA
