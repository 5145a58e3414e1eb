#include <nlohmann/json.hpp>

#include "base/sha256.h"
#include "tools/compare/findings.h"
#include "tools/reports.h"

namespace pippin {
namespace {

using Json = nlohmann::ordered_json;

/// A path need not be UTF-8.
std::string dump(const Json& json) {
  return json.dump(2, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace) + "\n";
}

Json or_null(std::string_view name) { return name.empty() ? Json() : Json(name); }

template <class Items, class Convert>
Json array_of(const Items& items, const Convert& convert) {
  Json array = Json::array();
  for (const auto& item : items) array.push_back(convert(item));
  return array;
}

Json shape_json(const Extents& shape) { return std::vector(shape.begin(), shape.end()); }

Json output_json(const OutputSummary& output) {
  return {{"name", output.name},
          {"dtype", name_of(output.dtype)},
          {"shape", shape_json(output.shape)},
          {"min", output.statistics.min},
          {"mean", output.statistics.mean},
          {"max", output.statistics.max},
          {"finite", output.statistics.not_finite == 0}};
}

Json predictions_json(const std::vector<Prediction>& best) {
  return array_of(best, [](const Prediction& prediction) {
    return Json{{"label", prediction.label}, {"score", prediction.score}};
  });
}

Json run_json(const RunOutcome& run, Json row = Json::object()) {
  row.update({{"outputs", array_of(run.outputs, output_json)},
              {"predictions", array_of(run.predictions, predictions_json)},
              {"notes", run.notes}});
  return row;
}

Json spec_json(const TensorSpec& spec) {
  const auto axis_json = [](const Dimension& axis) {
    return axis.size < 0 ? Json(axis.name) : Json(axis.size);
  };
  return {{"name", spec.name},
          {"dtype", name_of(spec.dtype)},
          {"shape", array_of(spec.shape, axis_json)},
          {"pixels", or_null(name_of(spec.pixels))}};
}

Json placement_json(const Placement& row) {
  return {{"operator", row.op},
          {"name", row.name},
          {"preferred", or_null(row.device)},
          {"supported", row.supported},
          {"estimated_cost", row.device.empty() ? Json() : Json(row.cost)},
          {"kernel", or_null(row.kernel)},
          {"reason", or_null(row.reason)}};
}

Json device_json(const DeviceListing& device) {
  const DeviceTraits& traits = device.traits;
  return {{"name", device.name},
          {"present", device.is_present},
          {"auto", device.remark.empty()},
          {"kind", device.is_present ? Json(name_of(traits.kind)) : Json()},
          {"description", or_null(traits.description)},
          {"memory_bytes", traits.memory_bytes > 0 ? Json(traits.memory_bytes) : Json()},
          {"remark", or_null(device.remark)}};
}

Json trial_json(const Trial& trial) {
  return {{"compute_units", trial.devices},
          {"load_compile_s", trial.load_s},
          {"placement", array_of(trial.plan.placement, placement_json)},
          {"first_predict_ms", trial.first_ms},
          {"samples_ms", trial.samples_ms},
          {"median_ms", trial.median_ms},
          {"finite", trial.finite},
          {"repeatable", trial.repeatable},
          {"memory_bytes", trial.memory_bytes}};
}

Json contents_json(const Contents& contents) {
  return {{"shape", shape_json(contents.shape)},
          {"peak", contents.peak},
          {"infinities", contents.infinities},
          {"nans", contents.nans}};
}

Json difference_json(const Difference& difference, Json row) {
  row.update({{"error", difference.error},
              {"largest_difference", difference.largest},
              {"baseline", contents_json(difference.baseline)},
              {"candidate", contents_json(difference.candidate)}});
  return row;
}

Json compared_output_json(const ComparedOutput& output) {
  return difference_json(
      output.difference,
      {{"name", output.name}, {"rows", output.rows}, {"top1_matches", output.top1_matches}});
}

Json compared_tensor_json(const ComparedTensor& tensor) {
  return difference_json(tensor.difference, {{"operator", tensor.op_type},
                                             {"name", tensor.op_name},
                                             {"tensor", tensor.name},
                                             {"unseen_ops", tensor.unseen_ops},
                                             {"own_error", tensor.own_error},
                                             {"inherited_error", tensor.inherited_error}});
}

Json finding_json(const Finding& finding, const Comparison& comparison) {
  const ComparedTensor& tensor = comparison.tensors[finding.tensor];
  const auto weight_json = [](const ComparedWeight& weight) {
    return Json{{"name", weight.name}, {"error", weight.error}};
  };
  return {{"kind", name_of(finding.kind)},
          {"operator", tensor.op_type},
          {"name", tensor.op_name},
          {"tensor", tensor.name},
          {"source", finding.source ? Json(comparison.tensors[*finding.source].op_name) : Json()},
          {"weights", array_of(finding.weights, weight_json)},
          {"message", explain(finding, comparison)}};
}

Json measurement_json(const Measurement& measured, Json row = Json::object()) {
  row.update({{"kernel", or_null(measured.kernel)},
              {"steps", measured.steps},
              {"ms", measured.ms},
              {"gflops_per_s", measured.gflops_per_s()},
              {"gb_per_s", measured.gb_per_s()}});
  return row;
}

Json step_json(const Profile& profile, const ProfiledStep& step) {
  const auto name = [&](size_t op) { return profile.ops[op].name; };
  Json row = measurement_json(step, {{"ops", array_of(step.ops, name)}});
  row.erase("steps");
  return row;
}

}  // namespace

std::string as_json(const RunReport& report) {
  if (!report.is_of_folders) return dump(run_json(report.runs[0]));
  const auto named_json = [](const RunOutcome& run) {
    return run_json(run, {{"name", run.name}, {"error", or_null(run.error)}});
  };
  return dump({{"runs", array_of(report.runs, named_json)}, {"notes", report.notes}});
}

std::string as_json(const Inspection& inspection) {
  const ModelSummary& summary = inspection.summary;
  return dump({{"model", inspection.model.string()},
               {"format", summary.format},
               {"inputs", array_of(summary.inputs, spec_json)},
               {"outputs", array_of(summary.outputs, spec_json)},
               {"states", array_of(summary.states, spec_json)},
               {"metadata", summary.metadata},
               {"weight_bytes", summary.weight_bytes},
               {"op_counts", summary.op_counts},
               {"unsupported_op_counts", summary.unsupported_op_counts}});
}

std::string as_json(const BenchmarkReport& report) {
  Json shapes = Json::object();
  for (const auto& [name, shape] : report.input_shapes) shapes[name] = shape_json(shape);
  return dump({{"package", report.model.string()},
               {"isa", report.isa},
               {"input_shapes", shapes},
               {"trials", array_of(report.trials, trial_json)}});
}

std::string as_json(const Profile& profile) {
  const auto kernel_json = [](const Measurement& kernel) { return measurement_json(kernel); };
  const auto op_json = [](const ProfiledOp& op) {
    return measurement_json(
        op, {{"operator", op.type}, {"name", op.name}, {"fused_into", or_null(op.fused_into)}});
  };
  return dump(
      {{"package", profile.model.string()},
       {"isa", profile.isa},
       {"runs", profile.runs},
       {"total_ms", profile.total_ms},
       {"kernels", array_of(profile.kernels, kernel_json)},
       {"steps", array_of(profile.steps,
                          [&](const ProfiledStep& step) { return step_json(profile, step); })},
       {"ops", array_of(profile.ops, op_json)}});
}

std::string as_json(const Comparison& comparison) {
  const auto sample_json = [](const ComparedSample& sample) {
    return Json{
        {"name", sample.name}, {"error", sample.error}, {"top1_agrees", sample.top1_agrees}};
  };
  return dump(
      {{"baseline", comparison.baseline},
       {"candidate", comparison.candidate},
       {"tolerance", comparison.tolerance},
       {"passed", comparison.passed()},
       {"findings", array_of(comparison.findings,
                             [&](const Finding& f) { return finding_json(f, comparison); })},
       {"faulty_pass", or_null(comparison.faulty_pass.value_or(""))},
       {"notes", comparison.notes},
       {"outputs", array_of(comparison.outputs, compared_output_json)},
       {"samples", array_of(comparison.samples, sample_json)},
       {"traced_sample", or_null(comparison.traced_sample)},
       {"fused", comparison.fused},
       {"tensors", array_of(comparison.tensors, compared_tensor_json)}});
}

std::string as_json(const PlanReport& report) {
  return dump({{"package", report.model.string()},
               {"estimated_ms", report.plan.seconds * 1000},
               {"notes", report.plan.notes},
               {"placement", array_of(report.plan.placement, placement_json)}});
}

std::string as_json(const DeviceReport& report) {
  return dump({{"devices", array_of(report.devices, device_json)}});
}

std::string as_json(const KernelSources& report) {
  const auto source_json = [](const gpu::Source& source) {
    return Json{{"name", source.name}, {"sha256", sha256(source.text)}, {"source", source.text}};
  };
  return dump(
      {{"package", report.model.string()}, {"sources", array_of(report.sources, source_json)}});
}

std::string as_json(const Replay& report) {
  return dump({{"isa", report.isa},
               {"logged_kernel", or_null(report.logged_kernel)},
               {"kernels", report.kernels},
               {"steps", report.steps},
               {"error", report.error},
               {"tolerance", report.tolerance},
               {"passed", report.passed()},
               {"samples_ms", report.samples_ms},
               {"median_ms", report.median_ms},
               {"gflops_per_s", report.gflops_per_s},
               {"gb_per_s", report.gb_per_s}});
}

std::string as_json(const OpsReport& report) {
  using Status = CaseOutcome::Status;
  const auto case_json = [&](const CaseOutcome& outcome) {
    const bool is_timed = report.mode == OpsMode::perf && outcome.works();
    return Json{{"line", outcome.op_case.line},
                {"op", outcome.op_case.op},
                {"parameters", outcome.op_case.parameters},
                {"status", name_of(outcome.status)},
                {"remark", or_null(outcome.remark)},
                {"error", outcome.status == Status::passed ? Json(outcome.error) : Json()},
                {"median_ms", is_timed ? Json(outcome.median_ms) : Json()}};
  };
  const auto device_json = [&](const DeviceOutcomes& outcomes) {
    return Json{{"device", outcomes.device}, {"cases", array_of(outcomes.cases, case_json)}};
  };
  return dump({{"mode", name_of(report.mode)},
               {"seed", report.mode == OpsMode::support ? Json() : Json(report.seed)},
               {"devices", array_of(report.devices, device_json)}});
}

std::string as_trace(const Profile& profile) {
  const auto event = [&](const ProfiledStep& step) {
    return Json{{"name", step.ops.empty() ? step.kernel
                                          : step.kernel + " " + profile.ops[step.ops[0]].name},
                {"cat", step.kernel},
                {"ph", "X"},
                {"pid", 1},
                {"tid", 1},
                {"ts", step.start_ms * 1000},
                {"dur", step.last_ms * 1000},
                {"args", step_json(profile, step)}};
  };
  return dump({{"traceEvents", array_of(profile.steps, event)}, {"displayTimeUnit", "ms"}});
}

}  // namespace pippin
