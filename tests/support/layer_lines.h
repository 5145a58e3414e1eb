#pragma once

#include <cstdlib>
#include <sstream>

#include "support/models.h"

namespace pippin::test {

/// What `PIPPIN_LOG=layers` prints while `body` runs, less the warnings.
std::vector<std::string> layer_lines(const auto& body) {
  setenv("PIPPIN_LOG", "layers", 1);
  testing::internal::CaptureStderr();
  EXPECT_NO_THROW(body());
  std::istringstream log(testing::internal::GetCapturedStderr());
  unsetenv("PIPPIN_LOG");
  std::vector<std::string> lines;
  for (std::string line; std::getline(log, line);) {
    if (!line.starts_with("pippin: layers: warning: ")) lines.push_back(line);
  }
  return lines;
}

}  // namespace pippin::test
