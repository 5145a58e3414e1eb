#pragma once

#include "devices/cpu/resample_args.h"

namespace pippin::cpu::PIPPIN_ISA {

void resample(const ResampleArgs& args);

}  // namespace pippin::cpu::PIPPIN_ISA
