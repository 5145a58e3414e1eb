#pragma once

#include <exception>

namespace pippin {

/// Whether an error, in whatever words it has been wrapped since, is that of a `Dim` whose formula
/// grew past its limit. With fixed sizes, the same graph would have no such error.
bool is_too_complex(const std::exception& error);

}  // namespace pippin
