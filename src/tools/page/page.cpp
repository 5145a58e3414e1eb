// The page draws itself from one JSON object, which is all that changes from model to model.

#include "tools/page/page.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/output_file.h"
#include "runtime/precision.h"
#include "tools/compare/findings.h"
#include "tools/compare/subject.h"
#include "tools/page/kernel_graph.h"
#include "tools/profile.h"
#include "tools/reports.h"

namespace pippin {
namespace {

using Json = nlohmann::json;
using Progress = std::function<void(std::string_view)>;

bool is_declared_narrow(const Executable& model) {
  return std::ranges::any_of(model.source_ops,
                             [](const auto& op) { return op->narrow.has_value(); });
}

/// What the planner has measured of each device that has work.
Json roofs_of(const Executable& model, const Plan& plan) {
  const bool narrows = may_narrow(model.precision) && is_declared_narrow(model);
  Json roofs = Json::array();
  for (const auto& device : model.targets().devices) {
    if (std::ranges::count(plan.placement, device->name(), &Placement::device) == 0) continue;
    const auto giga_per_s = [&](Unit unit) {
      return 1e-9 / model.targets().rate(*device, unit, narrows);
    };
    roofs.push_back({{"device", device->name()},
                     {"description", device->traits().description},
                     {"gflops_per_s", giga_per_s(Unit::matmul)},
                     {"gb_per_s", giga_per_s(Unit::memory)}});
  }
  return roofs;
}

Json groups_of(const Executable& model, const Bindings& sizes) {
  Json rows = Json::array();
  for (const KernelGroup& group : kernel_graph(model, sizes)) {
    rows.push_back({{"role", group.role},
                    {"name", group.name},
                    {"device", group.device},
                    {"kernels", group.kernels},
                    {"ops", group.ops},
                    {"reads", group.reads},
                    {"result", group.result}});
  }
  return rows;
}

Json steps_of(const Profile& profile) {
  Json rows = Json::array();
  for (const ProfiledStep& step : profile.steps) {
    rows.push_back({{"kernel", step.kernel},
                    {"op", step.ops.empty() ? Json() : Json(step.ops[0])},
                    {"ms", step.ms},
                    {"flops", step.flops},
                    {"bytes", step.bytes},
                    {"live_bytes", step.live_bytes},
                    {"scratch_bytes", step.scratch_bytes}});
  }
  return rows;
}

/// The CPU computes a narrow model in f32, so there it tells more to see each op rounded.
CompareRequest comparison_for(const Trial& trial, const Executable& model,
                              const PageRequest& request) {
  const auto is_on_cpu = [](const Placement& op) {
    return op.device.empty() || op.device == "cpu";
  };
  const bool foresees = model.precision == Precision::automatic && is_declared_narrow(model) &&
                        std::ranges::all_of(trial.plan.placement, is_on_cpu);
  Configuration candidate{request.model, request.options};
  candidate.options.devices = trial.devices;
  if (foresees) candidate.options.precision = Precision::declared;
  return {.candidate = candidate,
          .inputs = request.inputs,
          .shapes = request.shapes,
          .fused = !foresees};
}

/// JSON has no infinity and no NaN, so the errors go as text.
Json errors_of(const Comparison& comparison) {
  const auto number = [](double error) {
    return std::isinf(error) ? "Infinity" : text("{:.4g}", error);
  };
  Json errors = {{"candidate", comparison.candidate}, {"baseline", comparison.baseline},
                 {"tolerance", comparison.tolerance}, {"notes", comparison.notes},
                 {"tensors", Json::array()},          {"findings", Json::array()},
                 {"outputs", Json::array()}};
  for (const ComparedTensor& tensor : comparison.tensors) {
    errors["tensors"].push_back({{"operator", tensor.op_type},
                                 {"name", tensor.op_name},
                                 {"error", number(tensor.difference.error)},
                                 {"own_error", number(tensor.own_error)},
                                 {"inherited_error", number(tensor.inherited_error)}});
  }
  for (const Finding& finding : comparison.findings) {
    errors["findings"].push_back(
        {{"tensor", finding.tensor}, {"message", explain(finding, comparison)}});
  }
  for (const ComparedOutput& output : comparison.outputs)
    errors["outputs"].push_back(
        {{"name", output.name}, {"error", number(output.difference.error)}});
  return errors;
}

/// What the page shows of a trial, beyond what `bench` prints.
Json details_of(const Trial& trial, const Model& model, const Inputs& inputs,
                const PageRequest& request, const Progress& progress) {
  const Executable& executable = executable_of(model);
  const State state = model.new_state();
  const Bindings sizes = executable.checked_sizes(executable.arguments(views_of(inputs), state));
  Json details = {{"notes", trial.plan.notes},
                  {"roofs", roofs_of(executable, trial.plan)},
                  {"groups", groups_of(executable, sizes)},
                  {"steps", Json::array()}};
  try {
    progress(text("profiling on {}", trial.devices));
    details["steps"] = steps_of(profile(model, inputs, request));
  } catch (const Error& error) {
    details["why_no_steps"] = error.message();
  }
  if (!request.compares) return details;
  model.release_memory();
  try {
    details["errors"] = errors_of(compare(comparison_for(trial, executable, request), progress));
  } catch (const Error& error) {
    details["why_no_errors"] = error.message();
  }
  return details;
}

/// Only a '<' can end a script element or start a comment in one, and JSON can do without it.
std::string as_script_text(const Json& data) {
  std::string result;
  for (const char c : data.dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace))
    result += c == '<' ? "\\u003c" : std::string_view(&c, 1);
  return result;
}

Json measure(const PageRequest& request, const Progress& progress) {
  std::vector<Json> details;
  const auto add_details = [&](const Trial& trial, const Model& model, const Inputs& inputs) {
    details.push_back(details_of(trial, model, inputs, request, progress));
  };
  Json data = Json::parse(as_json(benchmark(request, progress, add_details)));
  for (size_t i = 0; i < details.size(); ++i) data["trials"][i].update(details[i]);
  data["version"] = version();
  data["precision"] = name_of(precision_of(request.options));
  data["threads"] = thread_count(request.options.threads);
  return data;
}

}  // namespace

void write_page(const PageRequest& request, const Progress& progress) {
  constexpr std::string_view kSlot = "\"DATA\"";
  const std::string path = request.output.string();
  check_extension(request.output, {".html", ".htm"});
  std::optional<OutputFile> file;  // Opened first, since measuring may take minutes.
  within(path, [&] { file.emplace(request.output); });
  const std::string data = as_script_text(measure(request, progress));
  within(path, [&] {
    const size_t slot = kBlankPage.find(kSlot);
    file->write(kBlankPage.substr(0, slot));
    file->write(data);
    file->write(kBlankPage.substr(slot + kSlot.size()));
    file->commit();
  });
}

}  // namespace pippin
