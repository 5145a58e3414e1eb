#pragma once

// One layer of a model, rebuilt from its line in the log, checked and timed.

#include <string>
#include <vector>

#include "tools/timing.h"

namespace pippin {

struct ReplayRequest {
  /// As `PIPPIN_LOG=layers` prints it. What comes before the kernel's name may be left out.
  std::string line;
  int threads = 0;
  /// 0 means about a second's worth.
  int runs = 0;
};

struct Replay {
  /// Whether the error is within the tolerance.
  bool passed() const { return error <= tolerance; }

  std::string isa;
  std::string logged_kernel;
  /// Another machine, or an edited line, may get other kernels than the one that was logged.
  std::vector<std::string> kernels;
  std::vector<std::string> steps;
  /// The length of the difference from the reference device's result, over that result's length,
  /// for the worst output. Infinite if they disagree on an element that isn't finite.
  double error = 0;
  double tolerance = 0;
  std::vector<double> samples_ms;
  double median_ms = 0;
  double gflops_per_s = 0;
  double gb_per_s = 0;
};

Replay replay(const ReplayRequest& request);

}  // namespace pippin
