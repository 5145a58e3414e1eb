#pragma once

#include "ir/graph.h"

namespace pippin {

/// The loop of a gated delta net. Each head of each sequence has a matrix S for its state, and each
/// token in turn does
///
///   S = S · diag(decay);  S = S + beta · (v - S k) kᵀ;  output = S q
///
/// So the rows of a state are independent of one another. The operands are
///
///   q, k and the decay   [sequences, tokens, heads, columns]
///   v                    [sequences, tokens, heads, rows]
///   beta                 [sequences, tokens, heads]
///   the first states     [sequences, heads, rows, columns]
///
/// The result is a vector: the outputs, laid out as v is, and then the last `kept` sets of states,
/// the latest first.
struct DeltaRule {
  static constexpr std::string_view kName = "delta_rule";
  static constexpr Arity kArity{6};
  enum Operand : uint8_t { q, k, decay, v, beta, state };
  /// For each element of a state and each token.
  static constexpr int64_t kFlops = 7;

  int64_t kept = 1;  ///< Up to one more than the tokens, which reaches back to the first states.

  Attributes attributes() { return {{"kept", &kept}}; }
  Type infer(const Typing& in) const;
  void evaluate(const Evaluation& e) const;

  /// The sizes of one run, and where the parts of its result lie.
  struct Sizes {
    Sizes(const Extents& values, const Extents& keys)
        : sequences(values[0]),
          tokens(values[1]),
          heads(values[2]),
          rows(values[3]),
          columns(keys[3]) {}

    /// A token's place among the elements of beta. Heads are counted through all sequences.
    int64_t step(int64_t head, int64_t token) const {
      return (head / heads * tokens + token) * heads + head % heads;
    }
    /// Where a head's state of so many tokens before the end lies in the result.
    int64_t state_at(int64_t head, int64_t back) const {
      return (sequences * heads * (tokens + back * columns) + head * columns) * rows;
    }

    int64_t sequences;
    int64_t tokens;
    int64_t heads;
    int64_t rows;
    int64_t columns;
  };
};

}  // namespace pippin
