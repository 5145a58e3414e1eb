#include "tools/run.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/output_file.h"
#include "base/words.h"
#include "formats/npy.h"
#include "tools/input_sets.h"
#include "tools/inputs.h"
#include "tools/progress_bar.h"

namespace pippin {
namespace {

namespace fs = std::filesystem;

/// Ties go to the earlier class, and NaN comes last.
std::vector<Prediction> best_of(std::span<const double> scores, const Classes& classes, int top) {
  const auto rank = [&](size_t i) {
    return std::pair(std::isnan(scores[i]) ? HUGE_VAL : -scores[i], i);
  };
  std::vector<size_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, rank);

  std::vector<Prediction> best;
  for (int64_t i = 0; i < std::min<int64_t>(top, std::ssize(order)); ++i) {
    best.push_back({classes.labels[order[i]], scores[order[i]]});
  }
  return best;
}

std::vector<std::vector<Prediction>> predictions_of(const Tensor& output, const Classes& classes,
                                                    int top) {
  const std::vector<double> scores = elements_of<double>(output);
  const size_t count = classes.labels.size();
  std::vector<std::vector<Prediction>> predictions;
  for (size_t start = 0; count > 0 && start + count <= scores.size(); start += count) {
    predictions.push_back(best_of(std::span(scores).subspan(start, count), classes, top));
  }
  return predictions;
}

RunOutcome run_once(const Model& model, const RunRequest& request, const InputSet& set,
                    const fs::path& output, const TileProgress& progress) {
  const bool saves_npy = lower_case(output.extension().string()) == ".npy";
  if (saves_npy && model.outputs().size() != 1) {
    throw Error(text("{}: a .npy file holds one array, but the model has {} outputs",
                     output.string(), model.outputs().size()),
                "save them as .npz");
  }
  RunOutcome outcome{set.name};
  const Inputs inputs = read_inputs(model, set.arguments, outcome.notes,
                                    request.tiling ? PictureSize::kept : PictureSize::fitted);
  State state = model.new_state();
  const std::vector<Tensor> results =
      request.tiling ? run_tiled(model, views_of(inputs), *request.tiling, progress)
                     : model.run(views_of(inputs), state);

  std::vector<NamedTensor> outputs;
  const std::optional<Classes>& classes = model.classes();
  for (size_t i = 0; i < results.size(); ++i) {
    const std::string& name = model.outputs()[i].name;
    const Tensor& result = results[i];
    outputs.push_back({name, result});
    outcome.outputs.push_back({name, result.dtype(), result.shape(), statistics_of(result)});
    if (classes && classes->output == name) {
      outcome.predictions = predictions_of(result, *classes, request.top);
    }
  }

  within(output.string(), [&] {
    if (saves_npy) {
      write_npy(output, results.front());
    } else if (!output.empty()) {
      write_npz(output, outputs);
    }
  });
  return outcome;
}

void make_output_folder(const fs::path& output, std::span<const fs::path> input_folders) {
  std::error_code error;
  if (output.extension() == ".npy" || output.extension() == ".npz") {
    throw Error("names a file, but a folder of inputs gives a folder of outputs",
                "name a folder, which will get a .npz for each input");
  }
  for (const fs::path& folder : input_folders)
    check(!fs::equivalent(output, folder, error), "holds the inputs, which outputs could replace");
  fs::create_directories(output, error);
  check(!error, "cannot be made a folder: {}", error.message());
}

/// A bar that is gone before anything else is printed.
class ShownProgress {
 public:
  ShownProgress(std::string units, const std::function<void(std::string_view)>& draw)
      : bar_(std::move(units)), draw_(draw) {}
  ~ShownProgress() { draw_(bar_.erase()); }

  void operator()(double done, int64_t total) { draw_(bar_.update(done, total)); }

 private:
  ProgressBar bar_;
  const std::function<void(std::string_view)>& draw_;
};

}  // namespace

void RunReport::check_success() const {
  const auto failures =
      std::ranges::count_if(runs, [](const RunOutcome& run) { return !run.error.empty(); });
  check(failures == 0, "{} of {} inputs failed", failures, runs.size());
}

RunReport run_model(const RunRequest& request, const std::function<void(std::string_view)>& draw) {
  const InputSets found = find_input_sets(request.inputs);
  if (found.folders.empty()) check_extension(request.output, {".npz", ".npy"});
  const Model model = load(request.model, request.options);
  const bool has_fetched = !request.options.fetch.empty();
  if (found.folders.empty()) {
    ShownProgress progress("tiles", draw);
    return {.has_fetched = has_fetched,
            .runs = {run_once(model, request, found.sets[0], request.output, std::ref(progress))}};
  }

  const fs::path& folder = request.output;
  if (!folder.empty()) within(folder.string(), [&] { make_output_folder(folder, found.folders); });
  RunReport report{.is_of_folders = true, .has_fetched = has_fetched, .notes = found.notes};
  ShownProgress progress("inputs", draw);
  const auto show = [&](double tiles, double of) {
    progress(static_cast<double>(report.runs.size()) + tiles / of, std::ssize(found.sets));
  };
  for (const InputSet& set : found.sets) {
    show(0, 1);
    const fs::path output = folder.empty() ? folder : folder / (set.name + ".npz");
    try {
      report.runs.push_back(run_once(model, request, set, output, show));
    } catch (const Error& error) {
      report.runs.push_back({.name = set.name, .error = error.what()});
    }
  }
  return report;
}

}  // namespace pippin
