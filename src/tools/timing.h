#pragma once

// What `bench` and `profile` share.

#include <chrono>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "pippin/model.h"
#include "tools/inputs.h"

namespace pippin {

class Stopwatch {
 public:
  double ms() const {
    return std::chrono::duration<double, std::milli>(Clock::now() - start_).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

struct TimingRequest {
  std::filesystem::path model;
  Options options;
  /// As `read_inputs` takes them. Inputs that aren't given are random.
  std::vector<std::string> inputs;
  std::vector<NamedShape> shapes;
  /// How many runs to time after the first. 0 means about a second's worth.
  int runs = 0;

  Inputs make_inputs(const Model& loaded) const;
  /// Calls `run` that many times, and returns the milliseconds that each call took.
  std::vector<double> time_runs(const std::function<void()>& run) const;
};

double median_of(std::vector<double> values);

}  // namespace pippin
