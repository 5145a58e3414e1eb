#pragma once

#include "devices/cpu/kernels.h"

namespace pippin::cpu {

void bind_to_peaks(const Binding& binding);

}  // namespace pippin::cpu
