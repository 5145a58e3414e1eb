#pragma once

#include "devices/cpu/kernels.h"

namespace pippin::cpu {

void bind_append(const Binding& binding);

}  // namespace pippin::cpu
