#pragma once

#include "devices/cpu/leaves.h"

namespace pippin::cpu::PIPPIN_ISA {

void winograd_spread(const float* const* pixels, int64_t channels, float* points, int64_t spacing);
void winograd_collect(const float* points, int64_t spacing, int64_t channels, float* const* pixels);

}  // namespace pippin::cpu::PIPPIN_ISA
