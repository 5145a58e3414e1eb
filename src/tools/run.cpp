#include "tools/run.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "formats/npy.h"
#include "tools/inputs.h"

namespace pippin {
namespace {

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

}  // namespace

RunReport run_model(const RunRequest& request) {
  const Model model = load(request.model, request.options);
  const bool saves_npy = request.output.extension() == ".npy";
  if (saves_npy && model.outputs().size() != 1) {
    throw Error(text("{}: a .npy file holds one array, but the model has {} outputs",
                     request.output.string(), model.outputs().size()),
                "save them as .npz");
  }
  RunReport report;
  State state = model.new_state();
  const std::vector<Tensor> results =
      model.run(views_of(read_inputs(model, request.inputs, report.notes)), state);

  std::vector<NamedTensor> outputs;
  const std::optional<Classes>& classes = model.classes();
  for (size_t i = 0; i < results.size(); ++i) {
    const std::string& name = model.outputs()[i].name;
    const Tensor& result = results[i];
    outputs.push_back({name, result});
    report.outputs.push_back({name, result.dtype(), result.shape(), statistics_of(result)});
    if (classes && classes->output == name) {
      report.predictions = predictions_of(result, *classes, request.top);
    }
  }

  within(request.output.string(), [&] {
    if (saves_npy) {
      write_npy(request.output, results.front());
    } else if (!request.output.empty()) {
      write_npz(request.output, outputs);
    }
  });
  return report;
}

}  // namespace pippin
