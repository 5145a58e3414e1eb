#pragma once

#include "devices/cpu/kernels.h"

namespace pippin::cpu {

/// Whether `node` is the `WeightGradient` of an f32 conv that keeps each channel to itself.
bool is_depthwise_gradient(Value node);

void bind_depthwise_gradient(const Binding& binding);

}  // namespace pippin::cpu
