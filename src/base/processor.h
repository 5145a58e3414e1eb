#pragma once

#include <string>

namespace pippin {

/// The maker's name for the CPU, or "CPU" if the system doesn't say.
const std::string& processor_name();

}  // namespace pippin
