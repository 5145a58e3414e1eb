#pragma once

// The shape rules of matmul and conv, which hold whatever the element types are.

#include "ops/sliding.h"

namespace pippin {

Shape matmul_shape(const Typing& in);
Shape conv_shape(const Conv& op, const Typing& in);

}  // namespace pippin
