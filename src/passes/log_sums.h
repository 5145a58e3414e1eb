#pragma once

#include "ir/graph.h"

namespace pippin {

/// A rule for log(sum(exp(x - max(x)))), the heart of a log-softmax. It keeps the peak's own 1 out
/// of the sum, so that a log-probability near zero keeps its digits. It is applied before
/// `simplify`, which would fold a constant one as it is spelled, and again afterwards.
Value refine_log_sum(Value value);

}  // namespace pippin
