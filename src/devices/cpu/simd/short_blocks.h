#pragma once

#include "devices/cpu/block_args.h"

namespace pippin::cpu::PIPPIN_ISA {

/// The `BlockLeaves` of a format that `has_shorts`. Only for AVX2, and AVX-512 with VNNI.
void round_to_shorts(const float* row, int64_t count, float* to);
void dot_of_shorts(const DotArgs& args);

}  // namespace pippin::cpu::PIPPIN_ISA
