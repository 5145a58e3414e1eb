#pragma once

#include "devices/cpu/matvec_args.h"

namespace pippin::cpu::PIPPIN_ISA {

void matvec(const MatvecArgs& args);

}  // namespace pippin::cpu::PIPPIN_ISA
