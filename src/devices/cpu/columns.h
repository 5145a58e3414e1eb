#pragma once

// A program with reductions whose rows lie across memory, as a sum over a batch or over the pixels
// of a channels-last picture does. It runs as a few passes down the columns, each in the order of
// memory, and gives the bits that the rows would.

#include "devices/cpu/kernels.h"

namespace pippin::cpu {

/// Returns false if the rows are consecutive, or the program is too small or does more than
/// elementwise ops and reductions.
bool bind_columns(const Binding& binding);

}  // namespace pippin::cpu
