#pragma once

#include <span>
#include <string_view>

#include "ir/graph.h"

namespace pippin {

/// Reads the text form of `printer.h`. `ops` holds one op of each name, with default attributes.
/// Values may have any name, types and attributes may be left out, and `#` starts a comment.
Graph parse_graph(std::string_view source, std::span<const Op> ops);

}  // namespace pippin
