#pragma once

#include <map>
#include <tuple>

#include "base/fork.h"
#include "import/ggml/blocks.h"
#include "import/ggml/tensor.h"

namespace pippin::ggml {

/// Makes constants of tensors whose data is there, and stays the same for as long as this or any
/// graph that it has added to is in use. Those graphs share one packed copy of each. Thread-safe.
class Weights {
 public:
  explicit Weights(bool keeps_blocks = false) : keeps_blocks(keeps_blocks) {}

  /// Whether products take block types and 16-bit floats as `Blocks`, which is for a device that
  /// has a kernel for those: it needs no rearranged copy, and is much faster, but rounds the other
  /// factor.
  const bool keeps_blocks;

  /// The stored form, which points at the tensor's data.
  Value stored(const Tensor& tensor, Graph& graph);
  /// The elements of a block type.
  Value compressed(const Tensor& tensor, Graph& graph);

 private:
  using Key = std::tuple<const void*, const ElementType*, PerAxis, PerAxis>;

  static Key key_of(const Tensor& tensor) {
    return {tensor.view().data, tensor.type, tensor.ne, tensor.nb};
  }

  ForkSafeMutex mutex_;
  std::map<Key, std::shared_ptr<const Storage>> storages_;
  std::map<Key, CompressedWeights> compressed_;
};

}  // namespace pippin::ggml
