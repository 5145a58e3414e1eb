#pragma once

// The gradient of a 3 × 3 conv's weights by Winograd's method, transposed: with the conv as
// Aᵀ [(G w Gᵀ) ⊙ (Bᵀ x B)] A on each tile, it is Gᵀ [Σ (A dy Aᵀ) ⊙ (Bᵀ x B)] G over the tiles.

#include "devices/cpu/kernels.h"

namespace pippin::cpu {

/// Whether `node` is a `WeightGradient` that this suits and speeds up.
bool is_winograd_gradient(Value node);

void bind_winograd_gradient(const Binding& binding);

}  // namespace pippin::cpu
