#pragma once

#include <ggml.h>

#include <deque>
#include <set>
#include <unordered_map>

#include "import/ggml/weights.h"

namespace pippin::ggml {

/// Whether it is a node that does more than show another tensor's memory.
bool computes(const ggml_tensor& tensor);

/// Some of ggml's nodes and their sources, copied into the struct that `translate` reads.
class Mirror {
 public:
  /// One node, which need not have any memory yet.
  explicit Mirror(const ggml_tensor& node);
  /// The nodes of a graph that are to be computed.
  explicit Mirror(const ggml_cgraph& graph);

  /// Whether anything can read what the nodes write. In a batch without logits, the last layer
  /// feeds only empty tensors.
  bool has_effect() const;

  const std::vector<const Tensor*>& nodes() const { return nodes_; }
  /// In an order that follows from `structure()`.
  const std::deque<Tensor>& tensors() const { return tensors_; }
  const std::set<std::shared_ptr<Weights>>& weights() const { return weights_; }
  /// Weights that the nodes write to. They are inputs and outputs, and no constants.
  const std::vector<const ggml_tensor*>& written_weights() const { return written_weights_; }

  /// All that a translation depends on. It holds no name, and no address but those of weights.
  const std::vector<int64_t>& structure() const { return structure_; }

 private:
  /// Each part of the structure starts with one of these, which tells its length.
  enum class Entry : uint8_t { tensor, node, temporary, weights };

  void add_node(const ggml_tensor& node);
  void find_temporaries(const ggml_cgraph& graph);
  void find_weights();
  /// Copies the tensor, if it is new. -1 for null.
  int64_t index_of(const ggml_tensor* tensor);

  void append(const auto& facts) {
    structure_.insert(structure_.end(), facts.begin(), facts.end());
  }
  void note(Entry entry, std::initializer_list<int64_t> facts) {
    structure_.push_back(static_cast<int64_t>(entry));
    append(facts);
  }

  std::deque<Tensor> tensors_;
  std::vector<const ggml_tensor*> originals_;
  std::unordered_map<const ggml_tensor*, int64_t> indices_;
  std::vector<const Tensor*> nodes_;
  std::set<int64_t> written_;  // The owners of the nodes' memory.
  std::set<std::shared_ptr<Weights>> weights_;
  std::vector<const ggml_tensor*> written_weights_;
  std::vector<int64_t> structure_;
};

}  // namespace pippin::ggml
