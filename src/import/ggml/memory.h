#pragma once

// ggml's nodes read and write memory, through views that may overlap. This turns that into data
// flow, by keeping track of the value that each owner's memory holds.

#include <map>
#include <vector>

#include "import/ggml/tensor.h"
#include "ir/graph.h"

namespace pippin::ggml {

class Memory {
 public:
  explicit Memory(Graph& graph) : graph_(graph) {}

  /// The stored form, as the writes so far have left it.
  Value read(const Tensor& tensor);
  void write(const Tensor& tensor, Value stored);

  /// A device updates memory in place only if the op reads an input and writes an output with no
  /// reshape between. This gives the ports of a tensor's owner that op's shape, if it is in time.
  void prepare_update(const Tensor& tensor, const Extents& shape);

  /// Adds an output for each owner that has been written to and is not a temporary.
  std::vector<Port> add_outputs();
  const std::vector<Port>& inputs() const { return inputs_; }

 private:
  Value read_from_outside(const Tensor& tensor);

  Graph& graph_;
  std::vector<Port> inputs_;
  std::vector<const Tensor*> written_;
  std::map<const Tensor*, Extents> port_shapes_;
  std::map<const Tensor*, Value> from_outside_;
  std::map<const Tensor*, Value> contents_;  // By owner, in the order of its memory.
};

}  // namespace pippin::ggml
