#include "tools/benchmark.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>

#include "base/error.h"
#include "tools/statistics.h"

namespace pippin {
namespace {

// When the count of runs is left open.
constexpr double kBudgetMs = 1000;
constexpr int kFewestRuns = 3;
constexpr int kMostRuns = 1000;

class Stopwatch {
 public:
  double ms() const {
    return std::chrono::duration<double, std::milli>(Clock::now() - start_).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

double median_of(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

std::string devices_in_effect(const std::string& asked) {
  if (!asked.empty()) return asked;
  const char* setting = std::getenv("PIPPIN_DEVICES");
  return setting != nullptr && *setting != '\0' ? setting : "auto";
}

void time_first_run(const Model& model, const NamedViews& inputs, Trial& trial) {
  const Stopwatch watch;
  const std::vector<Tensor> outputs = model.run(inputs);
  trial.first_ms = watch.ms();
  trial.finite = std::ranges::all_of(
      outputs, [](const Tensor& output) { return statistics_of(output).not_finite == 0; });
}

std::vector<double> time_runs(const Model& model, const NamedViews& inputs, int runs) {
  std::vector<double> samples;
  const Stopwatch total;
  const auto enough = [&](int64_t count) {
    if (runs > 0) return count == runs;
    return count == kMostRuns || (count >= kFewestRuns && total.ms() >= kBudgetMs);
  };
  while (!enough(std::ssize(samples))) {
    const Stopwatch watch;
    model.run(inputs);
    samples.push_back(watch.ms());
  }
  return samples;
}

Inputs make_inputs(const BenchmarkRequest& request, const Model& model) {
  Inputs inputs = read_inputs(model.inputs(), request.inputs);
  add_random_inputs(inputs, model.inputs(), request.shapes);
  return inputs;
}

}  // namespace

BenchmarkReport benchmark(const BenchmarkRequest& request,
                          const std::function<void(std::string_view)>& progress) {
  BenchmarkReport report{.model = request.model, .isa = std::string(isa())};
  Inputs inputs;
  for (const std::string& devices :
       request.devices.empty() ? std::vector{request.options.devices} : request.devices) {
    Trial trial{.devices = devices_in_effect(devices)};
    progress(text("timing on {}", trial.devices));

    Options options = request.options;
    options.devices = devices;
    const Stopwatch loading;
    const Model model = load(request.model, options);
    trial.load_s = loading.ms() / 1000;
    trial.placement = plan_of(model);

    if (report.trials.empty()) inputs = make_inputs(request, model);
    const NamedViews views = views_of(inputs);
    time_first_run(model, views, trial);
    trial.samples_ms = time_runs(model, views, request.runs);
    trial.median_ms = median_of(trial.samples_ms);
    report.trials.push_back(std::move(trial));
  }
  for (const auto& [name, tensor] : inputs) report.input_shapes[name] = tensor.shape();
  return report;
}

}  // namespace pippin
