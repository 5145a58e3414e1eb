#pragma once

// Every op, and every builder function.

#include "ops/attention.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/norms.h"
#include "ops/reductions.h"
#include "ops/sliding.h"
#include "ops/sources.h"
#include "ops/views.h"

namespace pippin {

/// One op of each name, with default attributes: the table that the parser takes.
std::span<const Op> all_ops();

}  // namespace pippin
