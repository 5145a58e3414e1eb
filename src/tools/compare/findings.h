#pragma once

#include "tools/compare/compare.h"

namespace pippin {

/// The first overflow, NaN and difference in shape, and the first divergence if it comes before
/// them all. What both sides have alike counts only if the outputs have NaNs.
std::vector<Finding> findings_in(const Comparison& comparison);

/// Whether its op has other results, so that the op's name doesn't tell it.
bool has_siblings(const Comparison& comparison, size_t tensor);
std::string_view name_of(Finding::Kind kind);
/// In a sentence or two, which start with the op.
std::string explain(const Finding& finding, const Comparison& comparison);

}  // namespace pippin
