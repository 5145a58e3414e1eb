#pragma once

#include <optional>
#include <vector>

#include "ops/sliding.h"

namespace pippin {

/// How a band of a node's result, some consecutive rows along one axis, follows from bands of its
/// operands.
class Cut {
 public:
  /// Row `i` of the result reads an operand's rows from `i · times / over - lead`, and as far as
  /// `overlap` past where the next one starts.
  struct Source {
    int axis;
    int64_t times = 1;
    int64_t over = 1;
    int64_t lead = 0;
    int64_t overlap = 0;
  };

  /// For a node whose sizes are fixed. Nothing, if its op is not local along the axis.
  static std::optional<Cut> of(Value node, int axis);

  int axis() const { return axis_; }
  /// Nothing, for an operand that every band needs whole.
  const std::optional<Source>& source(size_t operand) const { return sources_[operand]; }
  /// A band must start at a multiple of this, and end at one or at the end.
  int64_t grain() const { return sources_[0] ? sources_[0]->over : 1; }
  /// Whether neighbouring rows share all but one of the rows that they read.
  bool slides() const { return sources_[0] && sources_[0]->times == 1 && sources_[0]->overlap > 0; }

  /// The rows of an operand with a source that a band reads. A part of a concat may have none.
  Range rows_read(size_t operand, Range rows) const;
  /// Adds a band to the graph of `operands`, which are what it reads, less the empty parts.
  Value build(Range rows, std::vector<Value> operands) const;

 private:
  Cut(Value node, int axis) : node_(node), axis_(axis), sources_(node->operands.size()) {}

  bool find_sources();
  bool through_window(const Sliding& sliding, const Extents& window, const Dim& overhang);
  bool through_reshape();
  void through_broadcast(size_t operand);
  /// Padding included.
  Range rows_reached(size_t operand, Range rows) const;
  Op op_for(Range rows) const;

  Value node_;
  int axis_;
  std::vector<std::optional<Source>> sources_;
};

}  // namespace pippin
