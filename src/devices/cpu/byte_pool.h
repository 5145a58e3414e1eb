#pragma once

// Max pooling of 8-bit integers.

#include "devices/cpu/kernels.h"

namespace pippin::cpu {

bool is_byte_pool(Value node);

void bind_byte_pool(const Binding& binding);

}  // namespace pippin::cpu
