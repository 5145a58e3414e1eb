#pragma once

#include "devices/cpu/kernels.h"

namespace pippin::cpu {

void bind_delta_rule(const Binding& binding);

}  // namespace pippin::cpu
