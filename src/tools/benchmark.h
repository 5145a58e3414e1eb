#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "tools/timing.h"

namespace pippin {

struct BenchmarkRequest : TimingRequest {
  /// A trial for each. With none, one trial on `options.devices`.
  std::vector<std::string> devices;
};

struct Trial {
  std::string devices;
  double load_s = 0;
  Plan plan;
  /// The first run also binds the model to its inputs' shapes, so it is no sample.
  double first_ms = 0;
  std::vector<double> samples_ms;
  double median_ms = 0;
  /// Whether every element of every output is finite.
  bool finite = true;
  /// Whether the last run gave the bits of the first. A GPU replays all runs but the first.
  bool repeatable = true;
  /// What a run takes on the CPU for activations and scratch, which `memory_limit` caps.
  int64_t memory_bytes = 0;
};

struct BenchmarkReport {
  std::filesystem::path model;
  std::string isa;
  Shapes input_shapes;
  std::vector<Trial> trials;
};

using TrialVisitor = std::function<void(const Trial&, const Model&, const Inputs&)>;

/// Times `Model::run`, on the same inputs in every trial. `progress` is told when a trial starts,
/// and `visit` when it has ended, while its model is still loaded.
BenchmarkReport benchmark(const BenchmarkRequest& request,
                          const std::function<void(std::string_view)>& progress,
                          const TrialVisitor& visit = nullptr);

}  // namespace pippin
