#pragma once

#include "devices/cpu/leaves.h"

namespace pippin::cpu::PIPPIN_ISA {

void moments(const LoopArgs& given);

}  // namespace pippin::cpu::PIPPIN_ISA
