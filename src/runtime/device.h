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
/// on the addresses, since later calls reuse it.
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

class Device {
 public:
  virtual ~Device() = default;

  virtual std::string_view name() const = 0;
  /// A composite that is not supported is decomposed before `compile` sees it.
  virtual bool supports(Value node) const = 0;
  virtual std::unique_ptr<const CompiledGraph> compile(Graph graph) const = 0;
};

/// Gathers the origins of `nodes`.
KernelInfo describe_kernel(std::string name, std::vector<Value> nodes);

}  // namespace pippin
