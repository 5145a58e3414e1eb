#pragma once

#include <functional>

#include "devices/cpu/packing.h"

namespace pippin::cpu {

/// Does what a `Dot` does, for all of one strip of packed weights that it knows.
using StripProduct = std::function<void(const DotArgs& args, int64_t matrix, int64_t strip)>;

/// The product of up to `rows` rows with weights that the register tile cannot read as they are:
/// sparse ones, blocks, and compressed ones if the rows are too few to pay for expanding them. Null
/// for any others. It refers to both arguments.
StripProduct strip_product(const KernelSet& kernels, const PackedWeights& weights, int64_t rows);

}  // namespace pippin::cpu
