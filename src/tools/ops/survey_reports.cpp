#include <algorithm>
#include <map>
#include <set>

#include "base/error.h"
#include "tools/reports.h"
#include "tools/table.h"

namespace pippin {
namespace {

using Status = CaseOutcome::Status;

/// What the cases of one op came to on one device.
struct Tally {
  int cases = 0;
  int working = 0;
  std::set<std::string> lacks;

  std::string verdict() const {
    if (working == 0) return "none";
    return working == cases ? "full" : text("partial, {} of {}", working, cases);
  }
};

/// By op. A line that was too damaged to name one is left out.
std::map<std::string, Tally> tallies_of(const DeviceOutcomes& outcomes) {
  std::map<std::string, Tally> tallies;
  for (const CaseOutcome& outcome : outcomes.cases) {
    if (outcome.op_case.op.empty()) continue;
    Tally& tally = tallies[outcome.op_case.op];
    ++tally.cases;
    tally.working += outcome.works() ? 1 : 0;
    if (outcome.status == Status::unsupported) tally.lacks.insert(outcome.remark);
  }
  return tallies;
}

/// Phrases that differ only in their last word become one, as in "no decoding of iq1_m, iq1_s".
std::string merged(const std::set<std::string>& phrases) {
  std::string result;
  std::string_view stem;
  for (const std::string_view phrase : phrases) {
    const std::string_view own = phrase.substr(0, phrase.rfind(' ') + 1);
    if (!result.empty()) result += own == stem ? ", " : "; ";
    result += phrase.substr(own == stem ? own.size() : 0);
    stem = own;
  }
  return result;
}

std::string summary_of(const OpsReport& report, const DeviceOutcomes& outcomes) {
  std::vector<std::string> counts;
  for (const Status status : {Status::passed, Status::supported, Status::failed,
                              Status::unsupported, Status::unreadable}) {
    const bool is_headline =
        checks_results(report.mode) && (status == Status::passed || status == Status::failed);
    if (is_headline || outcomes.count(status) > 0)
      counts.push_back(text("{} {}", outcomes.count(status), name_of(status)));
  }
  const std::string seed = report.mode == OpsMode::support ? "" : text(" (seed {})", report.seed);
  return text("{}: of {} cases, {}{}\n", outcomes.device, outcomes.cases.size(), joined(counts),
              seed);
}

/// A spreadsheet takes a cell that starts with one of these for a formula, unless a quote is first.
constexpr std::string_view kFormulaStarts = "=+-@\t\r";

std::string csv_row(const std::vector<std::string_view>& cells) {
  std::string row;
  for (const std::string_view cell : cells) {
    row += row.empty() ? "\"" : ",\"";
    if (cell.find_first_of(kFormulaStarts) == 0) row += '\'';
    for (const char c : cell) row.append(c == '"' ? 2 : 1, c == '\n' ? ' ' : c);
    row += '"';
  }
  return row + '\n';
}

}  // namespace

std::string as_text(const OpsReport& report) {
  std::string result;
  for (const DeviceOutcomes& outcomes : report.devices) {
    Table table("><<");
    for (const CaseOutcome& outcome : outcomes.cases) {
      const std::string call = text("{}({})", outcome.op_case.op, outcome.op_case.parameters);
      const bool is_timed = report.mode == OpsMode::perf && outcome.works();
      const std::string status =
          is_timed ? text("{:9.4f} ms", outcome.median_ms) : std::string(name_of(outcome.status));
      table.add({text("{}", outcome.op_case.line), status,
                 outcome.remark.empty() ? call : text("{}: {}", call, outcome.remark)});
    }
    result += table.lines() + '\n';
  }
  for (const DeviceOutcomes& outcomes : report.devices) result += summary_of(report, outcomes);
  return result;
}

std::string as_csv(const OpsReport& report) {
  std::string result = csv_row({"backend_name", "op_name", "op_params", "test_mode", "supported",
                                "error_message", "backend_reg_name"});
  for (const DeviceOutcomes& outcomes : report.devices) {
    for (const CaseOutcome& outcome : outcomes.cases) {
      const bool is_taken = outcome.works() || outcome.status == Status::failed;
      // llama.cpp's script for its matrix reads this column, and not the one before it.
      const std::string_view answer = is_taken ? "yes" : "no";
      result += csv_row({outcomes.device, outcome.op_case.op, outcome.op_case.parameters,
                         name_of(report.mode), is_taken ? "1" : "0",
                         report.mode == OpsMode::support ? answer : outcome.remark,
                         "Pippin-" + outcomes.device});
    }
  }
  return result;
}

std::string as_markdown(const OpsReport& report) {
  std::string result = "| Op |";
  std::string rule = "| --- |";
  std::vector<std::map<std::string, Tally>> columns;
  for (const DeviceOutcomes& outcomes : report.devices) {
    result += text(" {} |", outcomes.device);
    rule += " --- |";
    columns.push_back(tallies_of(outcomes));
  }
  result += text(" Lacks |\n{} --- |\n", rule);
  for (const auto& [op, first] : columns[0]) {
    std::set<std::string> lacks;
    result += text("| {} |", op);
    for (const auto& column : columns) {
      result += text(" {} |", column.at(op).verdict());
      lacks.insert(column.at(op).lacks.begin(), column.at(op).lacks.end());
    }
    result += text(" {} |\n", merged(lacks));
  }
  return result;
}

}  // namespace pippin
