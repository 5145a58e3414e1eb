#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "tools/compare/findings.h"
#include "tools/reports.h"
#include "tools/table.h"

namespace pippin {
namespace {

constexpr size_t kMostRows = 10;

std::string figure(double value) { return std::isnan(value) ? "-" : text("{:.3g}", value); }

std::string share(int64_t part, int64_t whole) {
  return text("{} of {} ({:.1f}%)", part, whole,
              100.0 * static_cast<double>(part) / static_cast<double>(whole));
}

/// The places of the rows with the largest keys, in their own order.
std::vector<size_t> largest(const auto& rows, auto key) {
  std::vector<size_t> places(rows.size());
  std::iota(places.begin(), places.end(), 0);
  std::ranges::stable_sort(places, std::greater(),
                           [&](size_t i) { return std::fmax(rows[i].*key, 0); });
  places.resize(std::min(places.size(), kMostRows));
  std::ranges::sort(places);
  return places;
}

Table outputs_table(const Comparison& comparison) {
  const bool shows_top1 = !comparison.samples.empty();
  Table table("<>><");
  for (const auto& [name, difference, rows, top1_matches] : comparison.outputs) {
    if (table.empty())
      table.add({"name", "error", "largest difference", shows_top1 ? "top-1 agreement" : ""});
    table.add({name, figure(difference.error), figure(difference.largest),
               shows_top1 && rows > 0 ? share(top1_matches, rows) : ""});
  }
  return table;
}

std::string samples_section(std::span<const ComparedSample> samples) {
  Table table("<><");
  for (const size_t i : largest(samples, &ComparedSample::error)) {
    table.add(
        {samples[i].name, figure(samples[i].error), samples[i].top1_agrees ? "" : "top-1 differs"});
  }
  return section(text("Inputs with the largest errors, of {}", samples.size()), table);
}

/// Those around each finding, or else those with the largest errors of their own.
std::vector<size_t> rows_to_show(const Comparison& comparison) {
  constexpr size_t kBefore = 4;
  constexpr size_t kAfter = 2;
  if (comparison.findings.empty()) {
    std::vector<size_t> worst = largest(comparison.tensors, &ComparedTensor::own_error);
    std::erase_if(worst, [&](size_t i) { return comparison.tensors[i].own_error == 0; });
    return worst;
  }
  std::set<size_t> rows;
  for (const Finding& finding : comparison.findings) {
    const size_t end = std::min(finding.tensor + kAfter + 1, comparison.tensors.size());
    for (size_t i = finding.tensor - std::min(finding.tensor, kBefore); i < end; ++i)
      rows.insert(i);
    if (finding.source) rows.insert(*finding.source);
  }
  return {rows.begin(), rows.end()};
}

std::string tensors_section(const Comparison& comparison) {
  Table table("<<>>>><");
  for (const size_t i : rows_to_show(comparison)) {
    const ComparedTensor& row = comparison.tensors[i];
    const auto finding = std::ranges::find(comparison.findings, i, &Finding::tensor);
    if (table.empty()) table.add({"op", "name", "error", "own", "inherited", "peak", ""});
    table.add({row.op_type, has_siblings(comparison, i) ? row.name : row.op_name,
               figure(row.difference.error), figure(row.own_error), figure(row.inherited_error),
               figure(std::max(row.difference.baseline.peak, row.difference.candidate.peak)),
               finding == comparison.findings.end() ? "" : text("<- {}", name_of(finding->kind))});
  }
  return section(text("{}, of {} tensors{}{}",
                      comparison.findings.empty() ? "Largest own errors" : "Where they part",
                      comparison.tensors.size(), comparison.fused ? " that kernels store" : "",
                      comparison.samples.empty() ? "" : " for the worst input"),
                 table);
}

std::string verdict_on_passes(const std::string& pass) {
  if (pass.empty()) return "No pass is at fault.";
  return pass == "fusion" ? "Fusion is at fault." : text("The pass {} is at fault.", pass);
}

}  // namespace

std::string as_text(const Comparison& comparison) {
  Table sides("<<");
  sides.add({"baseline", comparison.baseline});
  sides.add({"candidate", comparison.candidate});
  sides.add({"tolerance", figure(comparison.tolerance)});
  for (const std::string& note : comparison.notes) sides.add({"note", note});

  Table verdict("<");
  for (const Finding& finding : comparison.findings) verdict.add({explain(finding, comparison)});
  if (comparison.findings.empty()) {
    verdict.add({comparison.passed() ? "The two sides agree."
                                     : "The outputs differ, but no tensor that both sides show."});
  }
  if (comparison.faulty_pass) verdict.add({verdict_on_passes(*comparison.faulty_pass)});
  return sides.lines() + section("Outputs", outputs_table(comparison)) +
         samples_section(comparison.samples) + tensors_section(comparison) + "\n" + verdict.lines();
}

}  // namespace pippin
