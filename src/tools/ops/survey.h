#pragma once

// `pippin ops`: which cases a device takes, whether it gets them right, and how fast.

#include <array>
#include <functional>
#include <optional>

#include "tools/ops/case_table.h"

namespace pippin {

class Device;

enum class OpsMode : uint8_t { support, test, perf, grad };

constexpr std::string_view name_of(OpsMode mode) {
  return std::array{"support", "test", "perf", "grad"}[static_cast<size_t>(mode)];
}

constexpr bool checks_results(OpsMode mode) {
  return mode == OpsMode::test || mode == OpsMode::grad;
}

struct OpsRequest {
  OpsMode mode = OpsMode::support;
  /// Empty means the CPU.
  std::vector<std::string> devices{};
  /// Empty means Pippin's own table.
  std::filesystem::path cases{};
  /// Only the cases of these ops, if any, whose parameters hold a match of this regular expression.
  std::vector<std::string> ops{};
  std::string pattern{};
  /// Drawn afresh if absent. A case's inputs depend on nothing but this and its own words.
  std::optional<int> seed{};
  int threads = 0;
  /// For `perf`. 0 means about a second's worth.
  int runs = 0;
  /// For `test`: a folder for each case's operands and results, as LINE.npz.
  std::filesystem::path save{};
};

struct CaseOutcome {
  /// A case stays `supported` unless a result is checked, which takes `test` or `grad`, and an
  /// element.
  enum class Status : uint8_t { unreadable, unsupported, supported, passed, failed };

  OpCase op_case;
  Status status = Status::supported;
  /// Why it did not get further.
  std::string remark{};
  double error = 0;
  double median_ms = 0;

  /// Whether the device takes it, and is not known to get it wrong.
  bool works() const { return status == Status::supported || status == Status::passed; }
};

constexpr std::string_view name_of(CaseOutcome::Status status) {
  constexpr std::array kNames = {"unreadable", "unsupported", "supported", "passed", "failed"};
  return kNames[static_cast<size_t>(status)];
}

struct DeviceOutcomes {
  std::string device;
  std::vector<CaseOutcome> cases{};

  int64_t count(CaseOutcome::Status status) const;
};

struct OpsReport {
  OpsMode mode;
  std::filesystem::path table;
  int seed;
  /// Each has the same cases.
  std::vector<DeviceOutcomes> devices{};

  /// Throws if a case is unreadable or failed, or if a device was to run cases and ran none.
  void check_success() const;
};

using Progress = std::function<void(std::string_view)>;

OpsReport survey_ops(const OpsRequest& request, const Progress& progress);
/// On a device that the caller has. The request must have a seed.
CaseOutcome run_case(const OpCase& op_case, const Device& device, const OpsRequest& request);

/// llama.cpp's seven columns.
std::string as_csv(const OpsReport& report);
/// A row for each op and a column for each device.
std::string as_markdown(const OpsReport& report);

}  // namespace pippin
