#pragma once

#include <optional>
#include <random>
#include <string>

#include "tools/ops/case_graph.h"

namespace pippin {

/// The memory of a case's tensors, each between guards. The tensors point into it while it lives.
class CaseMemory {
 public:
  /// Fills the leaves. All other bytes read as NaN in every type of float.
  CaseMemory(CaseGraph& graph, std::mt19937_64& random);

  /// Undoes all writes.
  void reset();
  /// Throws if a guard or an input has changed.
  void check_only_the_result_changed() const;

 private:
  const CaseGraph& graph_;
  Tensor bytes_;
  Tensor initial_;
};

/// Throws unless the elements of two stored forms of the case's result agree, and says where not.
/// Returns the greatest error.
double compare(const CaseGraph& graph, const TensorView& actual, const Tensor& expected);

}  // namespace pippin
