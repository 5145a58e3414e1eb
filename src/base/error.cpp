#include "base/error.h"

#include <fmt/format.h>

namespace pippin {

Error::Error(std::string message, std::string hint)
    : std::runtime_error(hint.empty() ? message : message + "\nhint: " + hint),
      message_(std::move(message)),
      hint_(std::move(hint)) {}

std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

}  // namespace pippin
