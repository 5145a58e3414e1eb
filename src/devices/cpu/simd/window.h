#pragma once

#include "devices/cpu/window_args.h"

namespace pippin::cpu::PIPPIN_ISA {

Slide slide_kernel(Fold fold);
void planar(const PlanarArgs& args);

}  // namespace pippin::cpu::PIPPIN_ISA
