#include "tools/timing.h"

#include <algorithm>

namespace pippin {
namespace {

// When the count of runs is left open.
constexpr double kBudgetMs = 1000;
constexpr int kFewestRuns = 3;
constexpr int kMostRuns = 1000;

}  // namespace

Inputs TimingRequest::make_inputs(const Model& loaded) const {
  std::vector<std::string> notes;  // A picture's fit doesn't bear on the time.
  Inputs made = read_inputs(loaded, inputs, notes);
  add_random_inputs(made, loaded.inputs(), shapes);
  return made;
}

std::vector<double> TimingRequest::time_runs(const std::function<void()>& run) const {
  std::vector<double> samples;
  const Stopwatch total;
  const auto enough = [&](int64_t count) {
    if (runs > 0) return count == runs;
    return count == kMostRuns || (count >= kFewestRuns && total.ms() >= kBudgetMs);
  };
  while (!enough(std::ssize(samples))) {
    const Stopwatch watch;
    run();
    samples.push_back(watch.ms());
  }
  return samples;
}

double median_of(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

}  // namespace pippin
