#pragma once

#include "devices/cpu/fft_args.h"

namespace pippin::cpu::PIPPIN_ISA {

extern const FftLeaves kFftLeaves;

}  // namespace pippin::cpu::PIPPIN_ISA
