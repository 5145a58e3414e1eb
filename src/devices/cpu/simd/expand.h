#pragma once

#include "devices/cpu/leaves.h"

namespace pippin::cpu::PIPPIN_ISA {

void expand(const ExpandArgs& args);

}  // namespace pippin::cpu::PIPPIN_ISA
