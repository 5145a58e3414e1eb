#include "tools/progress_bar.h"

#include <cmath>
#include <utility>

#include "base/error.h"

namespace pippin {
namespace {

constexpr size_t kCells = 30;
constexpr double kLeastGapMs = 100;

std::string minutes_and_seconds(double ms) {
  const int64_t seconds = std::llround(ms / 1000);
  return text("{}:{:02}", seconds / 60, seconds % 60);
}

}  // namespace

std::string ProgressBar::update(double done, int64_t total) {
  const double ms = watch_.ms();
  const double share = total > 0 ? done / static_cast<double>(total) : 1;
  if (width_ > 0 && share < 1 && ms < drawn_at_ms_ + kLeastGapMs) return {};
  drawn_at_ms_ = ms;

  std::string line =
      text("[{:<{}}] {}/{} {}", std::string(static_cast<size_t>(share * kCells), '#'), kCells,
           static_cast<int64_t>(done), total, units_);
  if (share >= 1) {
    line += text(" in {}", minutes_and_seconds(ms));
  } else if (share > 0) {
    line += text(", {} left", minutes_and_seconds(ms / share - ms));
  }
  return over_last(line);
}

std::string ProgressBar::erase() { return width_ == 0 ? "" : over_last("") + "\r"; }

// Spaces do the erasing, since a notebook knows no escape codes.
std::string ProgressBar::over_last(const std::string& line) {
  return text("\r{:<{}}", line, std::exchange(width_, line.size()));
}

}  // namespace pippin
