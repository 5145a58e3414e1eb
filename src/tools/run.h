#pragma once

// Runs of a model, from files to files.

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pippin/model.h"
#include "tools/statistics.h"
#include "tools/tiling.h"

namespace pippin {

struct RunRequest {
  std::filesystem::path model;
  Options options;
  /// As `find_input_sets` takes them.
  std::vector<std::string> inputs;
  /// Where to save the outputs, if anywhere: as .npz, unless it ends in .npy. For a folder of
  /// inputs it is a folder, which gets a .npz for each.
  std::filesystem::path output;
  /// How many of a classifier's labels to report.
  int top = 5;
  std::optional<Tiling> tiling;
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

struct RunOutcome {
  std::string name;  ///< Of its set of inputs.
  std::vector<OutputSummary> outputs{};
  /// For a classifier, the best classes of each item in the batch, best first.
  std::vector<std::vector<Prediction>> predictions{};
  /// What was done to the inputs.
  std::vector<std::string> notes{};
  std::string error{};
};

struct RunReport {
  /// Throws if a run failed.
  void check_success() const;

  /// If not, there is one run.
  bool is_of_folders = false;
  bool has_fetched = false;  ///< Then even a classifier's outputs are listed.
  std::vector<RunOutcome> runs{};
  std::vector<std::string> notes{};  ///< Which files were left out.
};

/// One failure among the runs on a folder doesn't stop the others. `draw` is given the text of a
/// progress bar, for folders and for tiles.
RunReport run_model(const RunRequest& request, const std::function<void(std::string_view)>& draw);

}  // namespace pippin
