#pragma once

#include "devices/cpu/dot_args.h"
#include "devices/cpu/leaves.h"

namespace pippin::cpu::PIPPIN_ISA {

void expand(const ExpandArgs& args);
void expanding_dot(const ExpandArgs& weights, const DotArgs& args);

}  // namespace pippin::cpu::PIPPIN_ISA
