#pragma once

// Ops at which the runtime must look at data before it can go on: a size that depends on elements,
// a branch and a loop. They cut a graph into stages (`runtime/program.h`), and no device sees them.
//
// A subgraph knows the symbols of the graph around it, and takes what else it needs as inputs.

#include "ir/graph.h"

namespace pippin {

inline constexpr OpFlags kControl{.impure = true, .control = true};

/// Gives a new symbol the value of an integer that has one element.
struct Measure {
  static constexpr std::string_view kName = "measure";
  static constexpr Arity kArity{1};
  static constexpr OpFlags kFlags = kControl;

  Dim symbol;

  Attributes attributes() { return {{"symbol", &symbol}}; }
  Type infer(const Typing& in) const;
};

/// Runs one of two subgraphs. Its operands are a bool, the inputs of `then`, and those of
/// `otherwise`.
struct If {
  static constexpr std::string_view kName = "if";
  static constexpr Arity kArity{1, SIZE_MAX};
  static constexpr OpFlags kFlags = kControl;

  Subgraph then;
  Subgraph otherwise;

  Attributes attributes() { return {{"then", &then}, {"otherwise", &otherwise}}; }
  Type infer(const Typing& in) const;
};

/// Replaces the carried values with the outputs of `body`, for as long as `condition` gives true.
/// Both take the carried values first. Its operands are the initial ones, the other inputs of
/// `condition`, and the other inputs of `body`. The last `stacked` outputs of `body` are not
/// carried: those of all turns, which must agree in shape, are joined along a new first axis.
struct While {
  static constexpr std::string_view kName = "while";
  static constexpr Arity kArity{1, SIZE_MAX};
  static constexpr OpFlags kFlags = kControl;

  Subgraph condition;
  Subgraph body;
  int stacked = 0;

  size_t carried_count() const { return body->outputs().size() - stacked; }

  Attributes attributes() {
    return {{"condition", &condition}, {"body", &body}, {"stacked", &stacked}};
  }
  Type infer(const Typing& in) const;
};

/// One result of an `If` or a `While`. As for an input, a size that is a new symbol defines it.
struct Result {
  static constexpr std::string_view kName = "result";
  static constexpr Arity kArity{1};
  static constexpr OpFlags kFlags = kControl;

  int index = 0;
  Type type;

  Attributes attributes() { return {{"index", &index}, {"type", &type}}; }
  Type infer(const Typing& in) const;
};

/// A symbol that no graph has yet: "#" and a number.
Dim new_size();
bool is_new_symbol(std::string_view name);

/// The value of an integer with one element, as a symbol.
Dim measure(Value number);
/// The same, for one that must not be negative.
Dim measure_size(Value count);

/// A subgraph, and the values around it that are its last inputs.
struct Closure {
  Graph graph;
  std::vector<Value> captured;
};

std::vector<Value> branch(Value condition, Closure then, Closure otherwise);
/// Without any turn, a size of a stacked result that only a turn could tell is 0.
std::vector<Value> loop(const std::vector<Value>& initial, Closure condition, Closure body,
                        int stacked = 0);

/// The subgraphs among an op's attributes, in order.
std::vector<Subgraph> subgraphs_of(const Op& op);

}  // namespace pippin
