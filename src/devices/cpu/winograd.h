#pragma once

// Winograd's F(4 × 4, 3 × 3): a 4 × 4 tile of a conv's result from 36 products, instead of 144.

#include "devices/cpu/kernels.h"

namespace pippin::cpu {

/// Whether `node` is a conv that this suits and speeds up. It depends only on the graph.
bool prefers_winograd(Value node);

/// The conv's constant weights at the 36 points, one after another along the depth.
PackPlan plan_winograd(const Machine& machine, Value conv);

void bind_winograd(const Binding& binding);

/// For weights that change from run to run, as in training. Returns false unless there are enough
/// tiles to pay for transforming them each time.
bool bind_fed_winograd(const Binding& binding);

}  // namespace pippin::cpu
