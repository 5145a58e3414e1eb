#pragma once

// The problems that a driver may hand to its maker's libraries. No size is zero. Sums are in f32,
// and f32 operands keep all their bits: TF32 is not allowed.

#include <optional>
#include <string>

#include "base/dtype.h"
#include "base/error.h"
#include "base/strides.h"

namespace pippin::gpu {

struct Operand {
  std::string description() const {
    return text("{}{} by {} on {}", dtype, shape, strides, alignment);
  }

  DType dtype = DType::f32;  ///< f32, f16 or bf16.
  Extents shape;
  Extents strides;  ///< In elements. Any at all, and meaningless along an axis of one element.
  int64_t alignment = 16;  ///< Divides the first element's address. A power of two, up to 16.
};

/// result [batch, m, n] = a [batch, m, k] times b [batch, k, n], plus bias [n]. A batch stride of
/// zero repeats an operand. The tensors are a, b, result and then, if there is one, bias.
///
/// `a` and `b` have one type, and `result` has that type or f32. `bias` is dense, of `result`'s
/// type.
struct MatMulProblem {
  Operand a;
  Operand b;
  Operand result;
  std::optional<Operand> bias;
};

/// `Conv`, with its order of axes. The tensors are input, weights and result. The input, the
/// result and constant weights lie channels-last. All three have one type.
struct ConvProblem {
  Operand input;
  Operand weights;
  Operand result;
  Extents strides;
  Extents dilations;
  Extents before;  ///< Padding.
  Extents after;
  int64_t groups = 1;
};

/// `Attention` over [batch, heads, rows, columns]. The tensors are q, k, v, result and then, if
/// there is one, bias. A stride of zero repeats an operand. The first four have one type.
struct AttentionProblem {
  Operand q;
  Operand k;
  Operand v;
  Operand result;
  std::optional<Operand> bias;
  double scale = 1;
};

}  // namespace pippin::gpu
