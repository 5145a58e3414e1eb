#pragma once

#include <cstdint>
#include <string>

#include "tools/timing.h"

namespace pippin {

/// Makes the text that draws a bar on a terminal, each time over the last.
class ProgressBar {
 public:
  /// `units` are what it counts, such as "tiles".
  explicit ProgressBar(std::string units) : units_(std::move(units)) {}

  /// `done` may count part of a unit. The text is empty if the bar has only just been drawn.
  std::string update(double done, int64_t total);
  /// Blanks the line, for whatever is printed next.
  std::string erase();

 private:
  std::string over_last(const std::string& line);

  std::string units_;
  Stopwatch watch_;
  double drawn_at_ms_ = 0;
  size_t width_ = 0;
};

}  // namespace pippin
