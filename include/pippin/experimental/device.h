#pragma once

// A device of your own, such as an NPU. Implement `Device` and register it. The planner asks it
// about each node, times it on small graphs, and hands it the regions that it is best at.
//
// Experimental: this header, and the ops that it shows, may change in any release.

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "pippin/error.h"
#include "pippin/tensor.h"

namespace pippin {
struct Node;
}

namespace pippin::experimental {

/// An integer or a bool, a real number, a list of integers, or else text: the name of a choice or a
/// type, or a formula for sizes that vary.
using Attribute = std::variant<int64_t, double, Extents, std::string>;

/// An op and its one result. It is valid only during the call that is given it.
class PIPPIN_API Node {
 public:
  Node(const pippin::Node& node, bool may_narrow) : node_(&node), may_narrow_(may_narrow) {}

  /// Such as "matmul", "conv", "add", "max" or "transpose".
  std::string_view op() const;
  /// Its place among the nodes of its graph.
  size_t index() const;
  std::vector<Node> operands() const;
  /// Throws if the op has none of that name.
  Attribute attribute(std::string_view name) const;
  /// For the op "constant": its elements, strided and perhaps unaligned. Copy what you keep.
  TensorView constant() const;

  /// Arithmetic is never in f16 or bf16: such values are cast to f32 first.
  DType dtype() const;
  /// The least that the result may be stored as. For an f32 node that is f16 or bf16, if the model
  /// declares it so and the precision is `automatic`. Otherwise it is `dtype()`.
  DType narrowest_dtype() const;
  /// With -1 for a size that varies from run to run.
  Extents shape() const;

 private:
  const pippin::Node* node_;
  bool may_narrow_;
};

/// A region of a model. Its nodes are inputs, constants, and ops that the device did not refuse.
struct Subgraph {
  std::vector<Node> nodes;  ///< Operands come first.
  std::vector<Node> inputs;
  std::vector<Node> outputs;  ///< Any of the nodes, perhaps more than once.
};

class CompiledSubgraph {
 public:
  virtual ~CompiledSubgraph() = default;

  /// The views are dense, lie in the host's memory, have their nodes' `dtype()`, and don't overlap.
  /// Many threads may call this at once. Report a failure by throwing an `Error`.
  virtual void run(std::span<const TensorView> inputs,
                   std::span<const TensorView> outputs) const = 0;
};

class Device {
 public:
  virtual ~Device() = default;

  /// What `devices` and pins call it: lower-case letters, digits and underscores.
  virtual std::string name() const = 0;
  /// The hardware and its driver. Measured rates are kept for as long as this stays the same.
  virtual std::string description() const = 0;
  /// The most that weights and activations may take, or 0 for no limit.
  virtual int64_t memory_bytes() const { return 0; }

  /// Why it can't run the node, as a phrase such as "takes only f16", or nothing if it can. An op
  /// that is made of simpler ones, such as softmax, is then offered in parts.
  virtual std::string refusal(const Node& node) const = 0;
  /// The device outlives the result.
  virtual std::unique_ptr<const CompiledSubgraph> compile(const Subgraph& subgraph) const = 0;
};

/// Offers the device to every model that is loaded from now on. Throws if its name is taken.
PIPPIN_API void register_device(std::shared_ptr<const Device> device);

/// Copies between views of one shape that don't overlap, casting if their types differ.
PIPPIN_API void copy(const TensorView& from, const TensorView& to);

}  // namespace pippin::experimental
