#pragma once

#include "ir/graph.h"

namespace pippin {

/// The product of a mixture of experts: each row times the matrix that its id names. Its operands
/// are
///
///   the rows      [..., depth], whose leading axes broadcast to those of the ids
///   the matrices  [experts, depth, columns]
///   the ids       [...], as i32 or i64. One that is negative or too large is an error.
struct ExpertMatMul {
  static constexpr std::string_view kName = "expert_matmul";
  static constexpr Arity kArity{3};

  Type infer(const Typing& in) const;
  /// It takes no more matrices than there are rows, and does about twice the arithmetic at most.
  Value decompose(std::span<const Value> in) const;
};

inline Value expert_matmul(Value x, Value weights, Value ids) {
  return x.graph().add(ExpertMatMul{}, {x, weights, ids});
}

}  // namespace pippin
