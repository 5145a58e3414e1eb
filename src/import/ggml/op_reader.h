#pragma once

#include <functional>
#include <map>
#include <string_view>

#include "import/ggml/memory.h"

namespace pippin::ggml {

/// One node, as its translation sees it. Every value has ggml's four axes, the outermost first.
class OpReader {
 public:
  OpReader(const Tensor& node, Memory& memory, Graph& graph)
      : node(node), graph(graph), memory_(memory) {}

  const Tensor& node;
  Graph& graph;

  bool has(size_t index) const { return index < node.src.size() && node.src[index]; }
  const Tensor& source(size_t index) const;
  /// A source's elements, with floats widened to f32.
  Value input(size_t index) const;
  /// The same, for the weights of a product. They may be `Blocks`, if their `Weights` says so.
  Value factor(size_t index) const;
  /// A source as it lies in memory: see `blocks.h`.
  Value stored(size_t index) const { return memory_.read(source(index)); }
  void prepare_update(size_t index, const Extents& shape) const {
    memory_.prepare_update(source(index), shape);
  }
  /// Whether a source is weights of a block type, which `input` leaves compressed.
  bool is_compressed(size_t index) const;

  int64_t integer(size_t index) const { return node.op_params[index]; }
  double real(size_t index) const { return node.real_param(index); }

 private:
  Memory& memory_;
};

/// A translation returns the node's elements, or their stored form.
using OpTable = std::map<std::string_view, std::function<Value(const OpReader&)>>;

void add_attention_ops(OpTable& table);
void add_elementwise_ops(OpTable& table);
void add_expert_ops(OpTable& table);
void add_layer_ops(OpTable& table);
void add_movement_ops(OpTable& table);
void add_recurrent_ops(OpTable& table);

}  // namespace pippin::ggml
