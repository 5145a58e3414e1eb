#pragma once

// Follows two sides through a model. One of them, the *witness*, only shows some of its tensors.
// The other runs from each of those to the next twice: from its own values, which gives the error,
// and from the witness's, which tells how much of it arose on the way.

#include "tools/compare/subject.h"

namespace pippin {

struct TracedTensors {
  std::vector<ComparedTensor> tensors;
  /// Converters count their own `transpose_7`s, so two models' tensors may share only a name. Such
  /// a pair differs in a shape that the inputs fix, or is unrelated though what follows it agrees.
  std::vector<std::string> namesakes;
  /// These draw fresh random numbers, so both sides go on with the witness's.
  std::vector<std::string> random_ops;
};

struct TraceRules {
  bool is_one_model;
  double tolerance;
  bool outputs_agree;
};

/// The candidate runs each op as a model of its own.
TracedTensors trace_each_op(const Specimen& baseline, const Specimen& candidate, TraceRules rules);
/// The candidate runs whole, and shows what its kernels store.
TracedTensors trace_fused(const Specimen& baseline, Specimen candidate, const Targets& targets,
                          TraceRules rules);
TracedTensors trace_against(std::span<const NamedTensor> saved, const Specimen& candidate,
                            TraceRules rules);

/// Pairs the weights of a tensor's op on the two sides, and returns those that differ.
std::vector<ComparedWeight> differing_weights(const Specimen& baseline, const Specimen& candidate,
                                              const ComparedTensor& tensor);

}  // namespace pippin
