#pragma once

// One run of a model, from files to files.

#include <filesystem>
#include <string>
#include <vector>

#include "pippin/model.h"
#include "tools/statistics.h"

namespace pippin {

struct RunRequest {
  std::filesystem::path model;
  Options options;
  /// As `read_inputs` takes them.
  std::vector<std::string> inputs;
  /// Where to save the outputs, if anywhere: as .npz, unless it ends in .npy.
  std::filesystem::path output;
  /// How many of a classifier's labels to report.
  int top = 5;
};

struct OutputSummary {
  std::string name;
  DType dtype = DType::f32;
  Extents shape;
  Statistics statistics;
};

struct Prediction {
  std::string label;
  double score = 0;
};

struct RunReport {
  std::vector<OutputSummary> outputs;
  /// For a classifier, the best classes of each item in the batch, best first.
  std::vector<std::vector<Prediction>> predictions;
  /// What was done to the inputs.
  std::vector<std::string> notes;
};

RunReport run_model(const RunRequest& request);

}  // namespace pippin
