#pragma once

#include "ops/sliding.h"

namespace pippin {

/// The adjoint of `conv(y, weights, forward)`, for a `y` whose spatial sizes are `sizes`. So the
/// weights are [channels, output channels / groups, window...], and padding crops the result. Only
/// the padding before each axis counts. It and the window must be fixed. `bias` has one element for
/// each output channel, and may be null.
Value conv_transpose(Value x, Value weights, Value bias, const Conv& forward, const Shape& sizes);

}  // namespace pippin
