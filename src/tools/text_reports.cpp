#include <algorithm>
#include <cmath>

#include "base/sha256.h"
#include "base/strides.h"
#include "tools/reports.h"
#include "tools/table.h"

namespace pippin {
namespace {

using Counts = std::map<std::string, int64_t>;

std::string number(double value) { return std::isnan(value) ? "-" : text("{:.6g}", value); }

std::string milliseconds(double ms) { return text("{:.{}f} ms", ms, ms < 100 ? 3 : 0); }

std::string byte_size(int64_t bytes) {
  if (bytes < 1000) return text("{} B", bytes);
  auto size = static_cast<double>(bytes) / 1000;
  std::string_view prefixes = "kMGT";
  for (; size >= 1000 && prefixes.size() > 1; size /= 1000) prefixes.remove_prefix(1);
  return text("{:.1f} {}B", size, prefixes.front());
}

std::string predictions_text(const RunOutcome& run) {
  std::vector<std::string> items;
  for (const std::vector<Prediction>& best : run.predictions) {
    Table table("<>");
    for (const auto& [label, score] : best) table.add({label, text("{:.4f}", score)});
    items.push_back(table.lines());
  }
  return joined(items, "\n");
}

/// A line for each item of each run.
std::string predictions_text(const RunReport& report) {
  std::vector<std::vector<std::string>> rows;
  std::string alignment = "<";
  for (const RunOutcome& run : report.runs) {
    for (const std::vector<Prediction>& best : run.predictions) {
      std::vector<std::string>& row = rows.emplace_back(1, run.name);
      for (const auto& [label, score] : best) row.insert(row.end(), {label, text("{:.4f}", score)});
      while (alignment.size() < row.size()) alignment += "<>";
    }
  }
  Table table(alignment);
  for (std::vector<std::string>& row : rows) table.add(std::move(row));
  return table.lines();
}

Table signature_table(const std::vector<TensorSpec>& specs) {
  Table table("<<<<");
  for (const TensorSpec& spec : specs) {
    std::vector<std::string> axes;
    axes.reserve(spec.shape.size());
    for (const Dimension& axis : spec.shape) {
      axes.push_back(axis.size < 0 ? axis.name : std::to_string(axis.size));
    }
    table.add({spec.name, to_string(spec.dtype), text("[{}]", joined(axes)),
               spec.pixels == Pixels::none ? "" : text("{} picture", name_of(spec.pixels))});
  }
  return table;
}

/// Largest first, under a title with the total.
std::string counts_section(std::string_view title, const Counts& counts,
                           std::string (*format)(int64_t)) {
  std::vector<std::pair<std::string, int64_t>> rows(counts.begin(), counts.end());
  std::ranges::stable_sort(rows, std::greater(), [](const auto& row) { return row.second; });
  Table table("<>");
  int64_t total = 0;
  for (const auto& [name, count] : rows) {
    table.add({name, format(count)});
    total = checked_add(total, count);
  }
  return section(text("{} ({})", title, format(total)), table);
}

std::string percentage(double share) { return text("{:.1f}%", 100 * share); }

/// The ops that run, totalled by one of their fields, dearest first.
Table totals_by(const Plan& plan, std::string Placement::* field) {
  std::map<std::string, std::pair<double, int>> totals;
  for (const Placement& row : plan.placement) {
    if ((row.*field).empty()) continue;
    totals[row.*field].first += row.cost;
    ++totals[row.*field].second;
  }
  std::vector<std::pair<std::string, std::pair<double, int>>> rows(totals.begin(), totals.end());
  std::ranges::stable_sort(rows, std::greater(), [](const auto& row) { return row.second; });
  Table table("<>>");
  for (const auto& [name, total] : rows) {
    table.add({name, percentage(total.first),
               text("{} op{}", total.second, total.second == 1 ? "" : "s")});
  }
  return table;
}

std::string notes_text(const Plan& plan) {
  std::string lines;
  for (const std::string& note : plan.notes) lines += text("note: {}\n", note);
  return lines;
}

}  // namespace

std::string as_text(const RunReport& report) {
  const std::string predictions =
      report.is_of_folders ? predictions_text(report) : predictions_text(report.runs[0]);
  if (!predictions.empty() && !report.has_fetched) return predictions;
  if (std::ranges::all_of(report.runs, [](const auto& run) { return !run.error.empty(); }))
    return "";
  Table table(report.is_of_folders ? "<<<<>>><" : "<<<>>><");
  const auto add = [&](const std::string& input, std::vector<std::string> cells) {
    if (report.is_of_folders) cells.insert(cells.begin(), input);
    table.add(std::move(cells));
  };
  add("input", {"output", "type", "shape", "min", "mean", "max"});
  for (const RunOutcome& run : report.runs) {
    for (const auto& [name, dtype, shape, values] : run.outputs) {
      add(run.name, {name, to_string(dtype), to_string(shape), number(values.min),
                     number(values.mean), number(values.max),
                     values.not_finite == 0 ? "" : text("{} not finite", values.not_finite)});
    }
  }
  return predictions + (predictions.empty() ? "" : "\n") + table.lines();
}

std::string as_text(const Inspection& inspection) {
  const ModelSummary& summary = inspection.summary;
  const auto count = [](int64_t value) { return std::to_string(value); };
  Table metadata("<<");
  for (const auto& [key, value] : summary.metadata) metadata.add({key, value});
  return text("{}: {}\n", inspection.model.string(), summary.format) +
         section("Inputs", signature_table(summary.inputs)) +
         section("Outputs", signature_table(summary.outputs)) +
         section("States", signature_table(summary.states)) + section("Metadata", metadata) +
         counts_section("Weights", summary.weight_bytes, byte_size) +
         counts_section("Ops", summary.op_counts, count) +
         counts_section("Unsupported ops", summary.unsupported_op_counts, count);
}

std::string as_text(const BenchmarkReport& report) {
  Table inputs("<<");
  for (const auto& [name, shape] : report.input_shapes) inputs.add({name, to_string(shape)});
  Table trials("<>>>>>><<");
  trials.add({"devices", "load", "first run", "median", "fastest", "runs", "memory", "ran on"});
  std::string notes;
  for (const Trial& trial : report.trials) {
    std::set<std::string> used;
    for (const Placement& row : trial.plan.placement) {
      if (!row.device.empty()) used.insert(row.device);
    }
    notes += notes_text(trial.plan);
    trials.add({trial.devices, milliseconds(trial.load_s * 1000), milliseconds(trial.first_ms),
                milliseconds(trial.median_ms), milliseconds(std::ranges::min(trial.samples_ms)),
                std::to_string(trial.samples_ms.size()), byte_size(trial.memory_bytes),
                joined(used), trial.finite ? "" : "outputs not finite"});
  }
  return text("{} ({})\n", report.model.string(), report.isa) + section("Inputs", inputs) +
         section("Trials", trials) + notes;
}

std::string as_text(const Profile& profile) {
  constexpr size_t kListedOps = 20;
  const auto add_row = [&](Table& table, const Measurement& measured,
                           std::vector<std::string> cells) {
    cells.insert(cells.begin(),
                 {milliseconds(measured.ms), text("{:.1f}%", 100 * measured.ms / profile.total_ms),
                  text("{:.1f}", measured.gflops_per_s()), text("{:.1f}", measured.gb_per_s()),
                  measured.kernel});
    table.add(std::move(cells));
  };
  Table kernels(">>>><>");
  kernels.add({"time", "share", "GFLOP/s", "GB/s", "kernel", "steps"});
  for (const Measurement& kernel : profile.kernels)
    add_row(kernels, kernel, {std::to_string(kernel.steps)});

  std::vector<ProfiledOp> slowest = profile.ops;
  std::erase_if(slowest, [](const ProfiledOp& op) { return op.steps == 0; });
  std::ranges::stable_sort(slowest, std::greater(), &ProfiledOp::ms);
  slowest.resize(std::min(slowest.size(), kListedOps));
  Table ops(">>>><<<");
  ops.add({"time", "share", "GFLOP/s", "GB/s", "kernel", "op", "name"});
  for (const ProfiledOp& op : slowest) add_row(ops, op, {op.type, op.name});

  return text("{} ({}): {} in {} steps, by the medians of {} runs\n", profile.model.string(),
              profile.isa, milliseconds(profile.total_ms), profile.steps.size(), profile.runs) +
         section("By kernel", kernels) +
         section("Slowest source ops, with what is fused into them", ops);
}

std::string as_text(const PlanReport& report) {
  const Plan& plan = report.plan;
  Table ops("<<<<><<");
  ops.add({"op", "name", "device", "supported", "cost", "kernel", "reason"});
  for (const Placement& row : plan.placement) {
    if (row.device.empty()) continue;
    ops.add({row.op, row.name, row.device, joined(row.supported, ","), percentage(row.cost),
             row.kernel.empty() ? "-" : row.kernel, row.reason});
  }
  return text("{}: about {} for each run\n", report.model.string(),
              milliseconds(plan.seconds * 1000)) +
         notes_text(plan) + section("By device", totals_by(plan, &Placement::device)) +
         section("By kernel", totals_by(plan, &Placement::kernel)) + section("Source ops", ops);
}

std::string as_text(const DeviceReport& report) {
  Table table("<<<");
  for (const auto& [name, is_present, traits, remark] : report.devices) {
    const std::string memory = traits.memory_bytes > 0 ? ", " + byte_size(traits.memory_bytes) : "";
    table.add({name, is_present ? traits.description + memory : "absent", remark});
  }
  return table.lines();
}

std::string as_text(const Replay& report) {
  const bool is_as_logged =
      report.logged_kernel.empty() || report.kernels == std::vector{report.logged_kernel};
  Table table("<<");
  table.add({"kernel", text("{} ({}){}", joined(report.kernels), report.isa,
                            is_as_logged ? "" : ", though the line has " + report.logged_kernel)});
  table.add({"steps", joined(report.steps)});
  table.add({"error", text("{:.2g}, {} the tolerance of {}", report.error,
                           report.passed() ? "within" : "beyond", report.tolerance)});
  table.add({"time", text("{}, the median of {} runs", milliseconds(report.median_ms),
                          report.samples_ms.size())});
  table.add({"rate", text("{:.1f} GFLOP/s, {:.1f} GB/s", report.gflops_per_s, report.gb_per_s)});
  return table.lines();
}

std::string as_text(const KernelSources& report) {
  std::string all;
  for (const gpu::Source& source : report.sources) {
    all += text("// {}, SHA-256 {}\n{}\n", source.name, sha256(source.text), source.text);
  }
  return all;
}

}  // namespace pippin
