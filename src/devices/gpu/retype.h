#pragma once

#include "ir/graph.h"

namespace pippin::gpu {

/// An op as a GPU's kernel takes it. It still computes in f32, but its operands and its result may
/// be f16 or bf16. A matmul may have a bias as a third operand, and a dequantize with a mask has
/// one more, which counts the bits that are set before each 64 of them.
struct Retyped {
  static constexpr Arity kArity{1, SIZE_MAX};

  Op op;
  Type type;

  std::string_view name() const { return op.name(); }
  Attributes attributes() { return op.attributes(); }
  Type infer(const Typing&) const { return type; }
};

/// The op of a node if it is a `T`, retyped or not.
template <OpStruct T>
const T* op_of(Value node) {
  const auto* retyped = node.as<Retyped>();
  return retyped ? retyped->op.as<T>() : node.as<T>();
}

/// Whether it is a matmul or a conv.
bool is_product(Value node);

/// Leaves f16 and bf16 values as they are until a kernel computes with them, which changes no
/// result. With `narrow`, it also rounds the values that pass between kernels, wherever the model
/// declares them so. It follows `prepare_fusion`.
Graph retype(const Graph& graph, bool narrow);

}  // namespace pippin::gpu
