#pragma once

#include "api/trace.h"
#include "pippin/nn.h"

namespace pippin::nn {

/// Whether it could drop anything. Throws unless its `p` is a number from 0 to 1.
bool drops(const Dropout& dropout);

/// The float `x`, with one choice for all the elements that differ only along `shared_axes`.
Value dropped(Value x, const Dropout& dropout, const Axes& shared_axes = {});

}  // namespace pippin::nn
