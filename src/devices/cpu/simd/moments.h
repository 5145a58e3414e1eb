#pragma once

#include "devices/cpu/leaves.h"

namespace pippin::cpu::PIPPIN_ISA {

/// Given a second block that lies as the first does, the last two rows are instead the sums of its
/// elements and of their products with the deviations.
void moments(const LoopArgs& given);

}  // namespace pippin::cpu::PIPPIN_ISA
