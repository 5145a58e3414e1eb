#pragma once

#include "tools/compare/subject.h"

namespace pippin {

/// Runs a model piece by piece, each as a model of its own that ends at some chosen tensors. It
/// holds only the values that later pieces need.
class Stepper {
 public:
  using Values = std::map<int, Tensor>;  ///< By node.

  struct Piece {
    std::vector<const SourceTensor*> results;  ///< All of one op.
    std::vector<Value> operands{};             ///< Inputs, and results of earlier pieces.
    std::vector<Value> members{};              ///< In order.
    std::vector<Value> spent{};                ///< What no later piece needs.
  };

  struct Outcome {
    std::vector<Tensor> results;
    /// Empty if the other operands are missing or don't suit the piece.
    std::vector<Tensor> from_others{};
  };

  /// The stops are in source order. The specimen must outlive this.
  Stepper(const Specimen& specimen, std::span<const SourceTensor* const> stops);

  const Values& values() const { return values_; }
  /// Null after the last.
  const Piece* next() const { return done_ < pieces_.size() ? &pieces_[done_] : nullptr; }
  /// Runs the next piece, and runs it again on `others` in place of its own operands.
  Outcome step(const Values& others = {});
  /// Replaces a result of the last piece, for those to come.
  void replace(Value result, const Tensor& elements) {
    if (values_.contains(result->id)) values_[result->id] = elements;
  }

 private:
  /// A size that an input gives, or that a run finds.
  struct Size {
    Dim symbol;
    Value source;
  };

  void gather(Piece& piece, const std::vector<bool>& is_held, std::vector<bool>& has_run) const;
  Graph graph_of(const Piece& piece) const;
  Targets targets_for(const Piece& piece, const Graph& graph) const;

  const Specimen& specimen_;
  std::map<std::string, Size> symbols_;
  std::map<std::string, size_t> devices_;  // By op: where the whole model runs it.
  std::vector<Piece> pieces_;

  size_t done_ = 0;
  Values values_;
  Bindings sizes_;
};

}  // namespace pippin
