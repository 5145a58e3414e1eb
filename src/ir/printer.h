#pragma once

#include <string>

#include "ir/graph.h"

namespace pippin {

/// The text form, which `parse_graph` reads back:
///
///     %0 = input(name=x, type=f32[n, 4])
///     %1 = constant(value=f32[4]{1, 2, 3, 4})
///     %2 = mul(%0, %1) : f32[n, 4]
///     %3 = softmax(%2, axis=1) : f32[n, 4]
///     require n <= 512 "the table has 512 rows"
///     output y = %3
///
/// The elements of a large constant are left out, and such a text cannot be read back.
std::string to_string(const Graph& graph);

/// An op's attributes as `name=value`. Equal texts mean equal attributes, but for large constants.
std::vector<std::string> attribute_texts(const Op& op);

/// The most elements that the text form shows of one constant.
inline constexpr int64_t kMaxPrintedElements = 256;

}  // namespace pippin
