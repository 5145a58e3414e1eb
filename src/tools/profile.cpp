#include "tools/profile.h"

#include <algorithm>
#include <map>

#include "base/output_file.h"
#include "runtime/memory_watch.h"
#include "runtime/session.h"
#include "tools/reports.h"

namespace pippin {
namespace {

void add_to(Measurement& total, const Measurement& step) {
  if (total.steps == 0) total.kernel = step.kernel;
  total.steps += step.steps;
  total.ms += step.ms;
  total.flops += step.flops;
  total.bytes += step.bytes;
}

void measure_steps(const Model& model, const Inputs& given, const TimingRequest& request,
                   Profile& profile) {
  const Executable& executable = executable_of(model);
  std::map<const SourceOp*, size_t> op_index;
  for (const auto& op : executable.source_ops) {
    op_index[op.get()] = profile.ops.size();
    profile.ops.push_back({{}, op->type, op->name});
  }

  State state = model.new_state();
  const std::vector<TensorView> inputs = executable.arguments(views_of(given), state);
  Session session(executable);
  MemoryWatch memory;
  session.run(inputs, [&](const Step& step, const Frame& frame) {
    step.run(frame);
    ProfiledStep& row = profile.steps.emplace_back(
        ProfiledStep{{std::string(step.kernel), 1, 0, static_cast<double>(step.flops),
                      static_cast<double>(step.bytes)}});
    row.live_bytes = memory.live_bytes(step);
    row.scratch_bytes = step.scratch_bytes;
    for (const auto& origin : step.origins ? *step.origins : Origins{})
      row.ops.push_back(op_index.at(origin.get()));
  });

  std::vector<std::vector<double>> samples(profile.steps.size());
  const auto run = [&] {
    constexpr std::string_view kUnsteady = "the model takes other steps in each run";
    const Stopwatch watch;
    size_t index = 0;
    session.run(inputs, [&](const Step& step, const Frame& frame) {
      check(index < samples.size(), kUnsteady);
      ProfiledStep& row = profile.steps[index];
      row.start_ms = watch.ms();
      step.run(frame);
      row.last_ms = watch.ms() - row.start_ms;
      samples[index++].push_back(row.last_ms);
    });
    check(index == samples.size(), kUnsteady);
  };
  profile.runs = static_cast<int>(request.time_runs(run).size());
  for (size_t i = 0; i < samples.size(); ++i) profile.steps[i].ms = median_of(samples[i]);
}

void sum_up(Profile& profile) {
  std::map<std::string, Measurement> kernels;
  for (const ProfiledStep& step : profile.steps) {
    profile.total_ms += step.ms;
    add_to(kernels[step.kernel], step);
    if (step.ops.empty()) continue;
    ProfiledOp& first = profile.ops[step.ops[0]];
    add_to(first, step);
    // An op's own kernel comes after the copies that prepare for it.
    for (const size_t op : step.ops) {
      profile.ops[op].kernel = step.kernel;
      if (op != step.ops[0]) profile.ops[op].fused_into = first.name;
    }
  }
  for (const auto& [name, total] : kernels) profile.kernels.push_back(total);
  std::ranges::stable_sort(profile.kernels, std::greater(), &Measurement::ms);
}

}  // namespace

Profile profile(const Model& model, const Inputs& inputs, const TimingRequest& request) {
  Profile result{.model = request.model, .isa = std::string(isa())};
  measure_steps(model, inputs, request, result);
  sum_up(result);
  return result;
}

Profile profile(const ProfileRequest& request) {
  const Model model = load(request.model, request.options);
  Profile result = profile(model, request.make_inputs(model), request);
  if (request.trace.empty()) return result;
  within(request.trace.string(), [&] {
    OutputFile file(request.trace);
    file.write(as_trace(result));
    file.commit();
  });
  return result;
}

}  // namespace pippin
