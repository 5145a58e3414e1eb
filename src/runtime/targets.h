#pragma once

// The devices that a model may use, and what each can do at what cost.

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "pippin/model.h"
#include "runtime/work.h"

namespace pippin {

/// A GPU that nobody has named, and that a model can do without.
struct OptionalGpu {
  /// Gives null if there is none, and throws if it can't be used.
  std::function<std::shared_ptr<const Device>()> open{};
  /// It isn't opened for a model that a slow CPU would run in less.
  double least_seconds = 0;
};

struct Targets {
  /// The first also carries results from one device to another, so it had best be the CPU.
  std::vector<std::shared_ptr<const Device>> devices;
  /// This many of the last devices take only what is pinned to them.
  size_t reserved = 0;
  /// Each names one of the devices.
  std::vector<Pin> pins{};
  /// What the plan should say of this choice of devices.
  std::vector<std::string> notes{};
  OptionalGpu optional_gpu{};
  TypicalSizes sizes{};
  std::function<double(const Device&, Unit, bool is_narrow)> rate = measured_rate;
};

/// In the pattern, `*` stands for any text.
bool fits_pattern(std::string_view name, std::string_view pattern);
bool matches(const Pin& pin, const SourceOp& op);

/// By node: why the device can run neither it nor its decomposition, or nothing if it can. A device
/// computes its weights for itself, so a node is also refused if they are.
std::vector<std::string> refusals(const Device& device, const Graph& graph);

/// Throws unless the device supports every node as it is, and lists all that it lacks.
void check_support(const Device& device, const Graph& graph);

/// Estimates seconds on one device, for one graph. It asks for no rate that it doesn't need.
class Costs {
 public:
  Costs(const Targets& targets, size_t device, const Graph& graph, Precision precision);

  double of(const Work& work);
  double of(Unit unit, double count);

 private:
  const Targets& targets_;
  const Device& device_;
  bool is_gpu_;
  bool is_narrow_;
  std::array<std::optional<double>, kUnitCount> rates_;
};

}  // namespace pippin
