#include "tools/benchmark.h"

#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "runtime/memory_watch.h"
#include "tools/statistics.h"

namespace pippin {
namespace {

std::string devices_in_effect(const std::string& asked) {
  if (!asked.empty()) return asked;
  const char* setting = std::getenv("PIPPIN_DEVICES");
  return setting != nullptr && *setting != '\0' ? setting : "auto";
}

std::vector<Tensor> time_first_run(const Model& model, const NamedViews& inputs, State& state,
                                   Trial& trial) {
  MemoryWatch memory;
  const Stopwatch watch;
  std::vector<Tensor> outputs = model.run(inputs, state);
  trial.first_ms = watch.ms();
  trial.memory_bytes = memory.most_bytes();
  trial.finite = std::ranges::all_of(
      outputs, [](const Tensor& output) { return statistics_of(output).not_finite == 0; });
  return outputs;
}

bool have_same_bits(const Tensor& a, const Tensor& b) {
  const auto bytes = [](const Tensor& tensor) {
    return std::span(tensor.data<std::byte>(), static_cast<size_t>(tensor.byte_count()));
  };
  return a.shape() == b.shape() && std::ranges::equal(bytes(a), bytes(b));
}

}  // namespace

BenchmarkReport benchmark(const BenchmarkRequest& request,
                          const std::function<void(std::string_view)>& progress,
                          const TrialVisitor& visit) {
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

    if (report.trials.empty()) inputs = request.make_inputs(model);
    const NamedViews views = views_of(inputs);
    State state = model.new_state();
    const std::vector<Tensor> first = time_first_run(model, views, state, trial);
    std::vector<Tensor> last;
    trial.samples_ms = request.time_runs([&] {
      last.clear();
      last = model.run(views, state);
    });
    trial.repeatable = std::ranges::equal(first, last, have_same_bits);
    trial.median_ms = median_of(trial.samples_ms);
    trial.plan = model.plan();
    if (visit) visit(trial, model, inputs);
    report.trials.push_back(std::move(trial));
  }
  for (const auto& [name, tensor] : inputs) report.input_shapes[name] = tensor.shape();
  return report;
}

}  // namespace pippin
