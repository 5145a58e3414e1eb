#pragma once

#include <span>
#include <string_view>

#include "ir/graph.h"

namespace pippin {

/// What a type rule works with: the operands' types, and ways to state what it needs of them.
/// In each requirement, `problem` says what is wrong when it fails; the operands' types follow it.
class Typing {
 public:
  Typing(Graph& graph, std::span<const Value> operands) : graph_(graph), operands_(operands) {}

  size_t size() const { return operands_.size(); }
  const Type& operator[](size_t index) const { return operands_[index].type(); }

  void require(bool holds, std::string_view problem) const;
  void require_equal(const Dim& a, const Dim& b, std::string_view problem) const;
  void require_at_most(const Dim& a, const Dim& b, std::string_view problem) const;
  void require_broadcast(const Shape& from, const Shape& to) const;
  /// That `axis` is one of the first operand's, counted from the start.
  void require_axis(int axis) const;
  /// That `axes` are the first operand's, in increasing order.
  void require_axes(const Axes& axes) const;

  /// The one element type of the operands from `first` on.
  DType common_dtype(size_t first = 0) const;
  /// The same, for an op that does arithmetic, which rules out bool, f16 and bf16.
  DType arithmetic_dtype() const;
  /// The same, where it must be f32 or f64.
  DType float_dtype() const;

  /// The shape that both broadcast to, by NumPy's rule.
  Shape broadcast(const Shape& a, const Shape& b) const;

 private:
  std::string explain(std::string_view problem) const;

  Graph& graph_;
  std::span<const Value> operands_;
};

}  // namespace pippin
