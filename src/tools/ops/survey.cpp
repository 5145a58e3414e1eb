#include "tools/ops/survey.h"

#include <regex.h>

#include <algorithm>
#include <random>

#include "api/devices.h"
#include "api/options.h"

namespace pippin {
namespace {

using Status = CaseOutcome::Status;

/// POSIX's, since `std::regex` overflows the stack on a long line.
class Pattern {
 public:
  explicit Pattern(const std::string& source) {
    check(regcomp(&compiled_, source.c_str(), REG_EXTENDED | REG_NOSUB) == 0,
          "the pattern \"{}\" is not a regular expression", source);
  }
  Pattern(const Pattern&) = delete;
  ~Pattern() { regfree(&compiled_); }

  bool occurs_in(const std::string& words) const {
    return regexec(&compiled_, words.c_str(), 0, nullptr, 0) == 0;
  }

 private:
  regex_t compiled_{};
};

/// A line that can't be read might have been any case, so it stays.
std::vector<OpCase> chosen_cases(const OpsRequest& request) {
  std::vector<OpCase> cases = request.cases.empty() ? built_in_cases() : read_cases(request.cases);
  for (const std::string& op : request.ops)
    check(std::ranges::count(cases, op, &OpCase::op) > 0, "the table has no case of \"{}\"", op);
  const Pattern pattern(request.pattern);
  std::erase_if(cases, [&](const OpCase& each) {
    const bool is_named = request.ops.empty() || std::ranges::count(request.ops, each.op) > 0;
    return each.problem.empty() && !(is_named && pattern.occurs_in(each.parameters));
  });
  check(!cases.empty(), "the table has no case{}", request.pattern.empty() ? "" : " that matches");
  return cases;
}

std::shared_ptr<const Device> open_device(const std::string& name, int threads) {
  const Targets targets = choose_targets(name, {}, thread_count(threads), Precision::automatic);
  const std::shared_ptr<const Device>& device = targets.devices[0];
  if (targets.devices.size() == 1 && device->name().starts_with(name)) return device;
  throw Error(text("expected the name of one device, but found \"{}\"", name),
              "pippin devices lists them, and --device may be repeated");
}

void make_folder(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  check(!error, "{}: cannot be made a folder: {}", folder.string(), error.message());
}

}  // namespace

int64_t DeviceOutcomes::count(Status status) const {
  return std::ranges::count(cases, status, &CaseOutcome::status);
}

void OpsReport::check_success() const {
  std::vector<std::string> problems;
  for (const CaseOutcome& outcome : devices[0].cases) {
    if (outcome.status != Status::unreadable) continue;
    problems.push_back(
        text("{}: line {}: {}", table.string(), outcome.op_case.line, outcome.remark));
  }
  std::string hint;
  for (const DeviceOutcomes& outcomes : devices) {
    if (const int64_t failed = outcomes.count(Status::failed); failed > 0) {
      problems.push_back(text("{} failed {} of the cases", outcomes.device, failed));
      hint = text("--seed {} gives the same inputs again", seed);
    } else if (checks_results(mode) && outcomes.count(Status::passed) == 0) {
      problems.push_back(text("nothing was tested on {}", outcomes.device));
    } else if (mode == OpsMode::perf && outcomes.count(Status::supported) == 0) {
      problems.push_back(text("nothing was timed on {}", outcomes.device));
    }
  }
  if (!problems.empty()) throw Error(joined(problems, "\n       "), hint);
}

OpsReport survey_ops(const OpsRequest& request, const Progress& progress) {
  const std::vector<OpCase> cases = chosen_cases(request);
  OpsRequest seeded = request;
  if (!seeded.seed) seeded.seed = static_cast<int>(std::random_device()() >> 1);
  if (seeded.devices.empty()) seeded.devices = {"cpu"};
  std::vector<std::shared_ptr<const Device>> devices;
  for (const std::string& name : seeded.devices)
    devices.push_back(open_device(name, request.threads));
  if (!request.save.empty()) {
    check(devices.size() == 1, "only one device's results can be saved");
    make_folder(request.save);
  }

  OpsReport report{request.mode, request.cases, *seeded.seed};
  for (const auto& device : devices) {
    DeviceOutcomes outcomes{std::string(device->name())};
    for (const OpCase& each : cases) {
      const bool starts_op = outcomes.cases.empty() || outcomes.cases.back().op_case.op != each.op;
      if (request.mode != OpsMode::support && starts_op)
        progress(text("{} on {}, with seed {}", each.op, outcomes.device, report.seed));
      outcomes.cases.push_back(run_case(each, *device, seeded));
    }
    report.devices.push_back(std::move(outcomes));
  }
  return report;
}

}  // namespace pippin
