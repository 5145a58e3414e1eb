#pragma once

#include <array>
#include <bit>
#include <string>
#include <vector>

#include "ir/op.h"
#include "ops/block_types.h"

namespace pippin::ggml {

class Weights;

/// One number for each of ggml's axes, the innermost first.
using PerAxis = std::array<int64_t, 4>;

/// What a translation needs of a `ggml_tensor`, under ggml's names. Ops and types go by name, since
/// their numbers change from one revision of ggml to the next.
struct Tensor {
  /// Throws unless its rows are whole blocks.
  static Tensor dense(const ElementType& type, const PerAxis& ne);

  const ElementType* type = nullptr;
  PerAxis ne{};  ///< Sizes, in elements.
  PerAxis nb{};  ///< Strides, in bytes.
  /// As `ggml_op_desc` gives it, such as "MUL_MAT" or "SILU". Empty for a leaf or a mere view.
  std::string op{};
  std::array<int32_t, 16> op_params{};
  std::vector<const Tensor*> src{};
  /// The tensor that owns the memory, if this one doesn't.
  const Tensor* view_src = nullptr;
  int64_t view_offs = 0;

  // These matter only for an owner.
  std::byte* data = nullptr;
  /// If set, it is translated as a constant, and not as an input.
  Weights* weights = nullptr;
  /// Nothing reads it but the nodes that it is translated with, so its memory may be left alone.
  bool is_temporary = false;

  const Tensor& owner() const { return view_src ? *view_src : *this; }
  float real_param(size_t index) const { return std::bit_cast<float>(op_params[index]); }

  /// Of its elements, the outermost axis first.
  Extents shape() const { return {ne[3], ne[2], ne[1], ne[0]}; }
  /// Where its stored form (see `blocks.h`) lies in its owner's.
  Layout layout() const;
  TensorView view() const;
  /// From its first byte to its last.
  int64_t byte_count() const;
};

/// What one of a graph's inputs or outputs is bound to.
struct Port {
  const Tensor* tensor;
  /// If it is given, the stored form is dense, and is seen in this shape.
  Extents shape{};

  TensorView view() const {
    const TensorView own = tensor->view();
    return shape.empty() ? own : TensorView(own.data, own.dtype, shape);
  }
};

}  // namespace pippin::ggml
