#pragma once

#include "tools/compare/compare.h"

namespace pippin {

/// The first overflow, NaN and difference in shape, and the first divergence if it comes before
/// them all. What both sides have alike counts only if the outputs have NaNs.
std::vector<Finding> findings_in(const Comparison& comparison);

std::string_view name_of(Finding::Kind kind);
/// In a sentence or two, which start with the op.
std::string explain(const Finding& finding, const Comparison& comparison);

}  // namespace pippin
