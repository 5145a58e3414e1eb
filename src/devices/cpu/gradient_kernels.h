#pragma once

// The backward kernels of attention, of the norms of channels and of recurrent layers.

#include "devices/cpu/kernels.h"

namespace pippin::cpu {

void bind_attention_gradient(const Binding& binding);
void bind_channel_sums(const Binding& binding);
void bind_recurrent_gradient(const Binding& binding);

}  // namespace pippin::cpu
