#pragma once

// What the tools found, for people and for programs. Every result ends in a newline.

#include <string>
#include <string_view>

#include "tools/benchmark.h"
#include "tools/compare/compare.h"
#include "tools/inspection.h"
#include "tools/kernel_sources.h"
#include "tools/ops/survey.h"
#include "tools/planning.h"
#include "tools/profile.h"
#include "tools/replay.h"
#include "tools/run.h"

namespace pippin {

std::string as_text(const RunReport& report);
std::string as_text(const Inspection& inspection);
std::string as_text(const BenchmarkReport& report);
std::string as_text(const Profile& profile);
std::string as_text(const Comparison& comparison);
std::string as_text(const PlanReport& report);
std::string as_text(const DeviceReport& report);
std::string as_text(const KernelSources& report);
std::string as_text(const Replay& report);
std::string as_text(const OpsReport& report);

/// A number that isn't finite becomes null.
std::string as_json(const RunReport& report);
std::string as_json(const Inspection& inspection);
std::string as_json(const BenchmarkReport& report);
std::string as_json(const Profile& profile);
std::string as_json(const Comparison& comparison);
std::string as_json(const PlanReport& report);
std::string as_json(const DeviceReport& report);
std::string as_json(const KernelSources& report);
std::string as_json(const Replay& report);
std::string as_json(const OpsReport& report);

/// The last run, in the Trace Event format that Perfetto opens.
std::string as_trace(const Profile& profile);

constexpr std::string_view name_of(Pixels pixels) {
  switch (pixels) {
    case Pixels::gray: return "gray";
    case Pixels::rgb: return "rgb";
    case Pixels::bgr: return "bgr";
    case Pixels::none: break;
  }
  return "";
}

}  // namespace pippin
