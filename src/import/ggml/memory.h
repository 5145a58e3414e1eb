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

  /// The tensor behind each of the graph's inputs.
  const std::vector<const Tensor*>& inputs() const { return inputs_; }
  /// The owners that have been written to, in the order of their first writes.
  const std::vector<const Tensor*>& written() const { return written_; }

 private:
  Value read_from_outside(const Tensor& tensor);

  Graph& graph_;
  std::vector<const Tensor*> inputs_;
  std::vector<const Tensor*> written_;
  std::map<const Tensor*, Value> from_outside_;
  std::map<const Tensor*, Value> contents_;  // By owner, in the order of its memory.
};

}  // namespace pippin::ggml
