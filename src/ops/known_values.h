#pragma once

#include <deque>
#include <optional>
#include <variant>
#include <vector>

#include "ops/sources.h"

namespace pippin {

/// What can be worked out about a growing graph's values before a run: the elements of small
/// results that depend only on constants, and formulas for those of shape arithmetic. Importers use
/// it to read shapes that a model computes, and `simplify` to fold them.
class KnownValues {
 public:
  /// Larger results are never computed, so a large constant is never expanded, widened or moved.
  static constexpr int64_t kMaxElements = 8192;

  explicit KnownValues(const Graph& graph) : graph_(graph) {}

  /// The elements, if they are the same in every run. A constant of any size has them.
  std::optional<Literal> literal(Value value);
  /// The elements of a small integer or bool value as formulas, in row-major order.
  std::optional<std::vector<Dim>> dims(Value value);

 private:
  /// Small, since every node has one. A literal is a constant's own, or one of `computed_`.
  using Known = std::variant<std::monostate, const Literal*, std::vector<Dim>>;

  const Known& lookup(Value value);
  Known work_out(Value value);
  Known evaluate(Value value, const Extents& shape);
  Known move_formulas(Value value, const Extents& shape);
  Known combine_formulas(Value value, const Extents& shape);

  const Graph& graph_;
  std::vector<Known> known_;  // By node. Filled in order, so that no lookup recurses.
  std::deque<Literal> computed_;
};

}  // namespace pippin
