#pragma once

#include "devices/cpu/kernels.h"

namespace pippin::cpu {

void bind_experts(const Binding& binding);

}  // namespace pippin::cpu
