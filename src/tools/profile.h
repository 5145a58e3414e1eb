#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "tools/timing.h"

namespace pippin {

struct ProfileRequest : TimingRequest {
  /// Where to save the last run as a trace for Perfetto, if anywhere.
  std::filesystem::path trace;
};

/// One step of a run, or a sum of steps.
struct Measurement {
  std::string kernel;
  int64_t steps = 0;
  double ms = 0;
  double flops = 0;
  double bytes = 0;  ///< Each operand and result once: the least that the step can move.

  double gflops_per_s() const { return ms > 0 ? flops / ms / 1e6 : 0; }
  double gb_per_s() const { return ms > 0 ? bytes / ms / 1e6 : 0; }
};

struct ProfiledStep : Measurement {
  /// The source ops that it works for, as indices into the profile's `ops`.
  std::vector<size_t> ops;
  /// Its place in the last run. `ms` is the median over all runs.
  double start_ms = 0;
  double last_ms = 0;
  /// What its stage's arena holds meanwhile, and what it takes beside that.
  int64_t live_bytes = 0;
  int64_t scratch_bytes = 0;
};

/// A step counts towards the first of its source ops: the matmul, say, and not its bias.
struct ProfiledOp : Measurement {
  std::string type;
  std::string name;
  std::string fused_into;  ///< The name of the op that its time counts towards, if another.
};

struct Profile {
  std::filesystem::path model;
  std::string isa;
  int runs = 0;
  double total_ms = 0;
  std::vector<ProfiledStep> steps;   ///< In order.
  std::vector<Measurement> kernels;  ///< The steps by kernel, slowest first.
  std::vector<ProfiledOp> ops;       ///< In source order.
};

/// Times each step of a model, after a first run that is not counted.
Profile profile(const ProfileRequest& request);
/// The same, for a model that is loaded.
Profile profile(const Model& model, const Inputs& inputs, const TimingRequest& request);

}  // namespace pippin
