#pragma once

#include <stdexcept>
#include <string>

#include "pippin/export.h"

namespace pippin {

/// Every failure that Pippin reports. `what()` is the message, then the hint on a line of its own.
class PIPPIN_API Error : public std::runtime_error {
 public:
  explicit Error(std::string message, std::string hint = {});

  /// Where it went wrong, what was expected and what was found.
  const std::string& message() const { return message_; }
  /// What to do about it. May be empty.
  const std::string& hint() const { return hint_; }

 private:
  std::string message_;
  std::string hint_;
};

}  // namespace pippin
