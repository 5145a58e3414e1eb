#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/schedule.h"

namespace pippin {

/// An output whose memory may overlap an input's.
struct Alias {
  int output;
  int input;
  bool exact;  ///< Each element of the output lies on the input's element of the same index.

  friend bool operator==(const Alias&, const Alias&) = default;
};

/// The shapes and strides of a call, already checked against the graph. A schedule must not depend
/// on the addresses, since later calls reuse it: only on their last four bits, in a GPU's memory.
struct Call {
  const Bindings& bindings;
  std::span<const TensorView> inputs;
  std::span<const TensorView> outputs;
  std::span<const Alias> aliases;
};

struct KernelInfo {
  std::string name;
  std::vector<Value> nodes;
  Origins origins;
};

/// A graph that a device has prepared, for any shapes. Immutable.
class CompiledGraph {
 public:
  virtual ~CompiledGraph() = default;

  /// The graph as the device runs it.
  virtual const Graph& graph() const = 0;
  virtual const std::vector<KernelInfo>& kernels() const = 0;
  /// The schedule refers to this object, which must outlive it.
  virtual Schedule bind(const Call& call) const = 0;
};

enum class Precision : uint8_t;

struct DeviceTraits {
  enum class Kind : uint8_t { cpu, gpu, accelerator };

  /// An OpenCL device that runs on the host's own cores is a `cpu`.
  Kind kind = Kind::cpu;
  /// The hardware and its driver. Measured rates are kept for as long as this stays the same.
  std::string description{};
  /// Its own memory, or 0 if it has only the host's.
  int64_t memory_bytes = 0;
  /// The most that a graph's weights may take, and likewise its arena. 0 if only memory limits it.
  int64_t largest_allocation = 0;
};

/// What it compiles must not refer to it, and so may outlive it.
class Device {
 public:
  virtual ~Device() = default;

  virtual std::string_view name() const = 0;
  virtual DeviceTraits traits() const { return {}; }

  /// A composite that is not supported is decomposed before `compile` sees it. Any other such node
  /// goes to another device. Inputs, constants and control ops are never asked about.
  virtual bool supports(Value node) const = 0;
  /// Why a node is not supported, as a phrase such as "no kernel for argsort".
  virtual std::string refusal(Value node) const;

  /// Under `automatic`, and only then, a value may be stored as its first origin's `narrow` type.
  virtual std::unique_ptr<const CompiledGraph> compile(Graph graph, Precision precision) const = 0;
};

/// Gathers the origins of `nodes`.
KernelInfo describe_kernel(std::string name, std::vector<Value> nodes);

}  // namespace pippin
