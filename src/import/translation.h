#pragma once

// What both importers do around each op: names, rounding marks, origins and op tables.

#include <deque>
#include <functional>
#include <initializer_list>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <variant>

#include "base/name_table.h"
#include "ops/control.h"
#include "ops/elementwise.h"
#include "ops/known_values.h"
#include "pippin/signature.h"

namespace pippin::importer {

/// A value of the source model, with the element type that the model gives it. The two differ
/// where an f16 or bf16 value is held in f32.
struct SourceValue {
  Value value;
  DType declared;
};

/// A graph that is being built from a model, one source op after another.
class Translation {
 public:
  Translation() { scopes_.emplace_back(); }
  Translation(const Translation&) = delete;
  Translation& operator=(const Translation&) = delete;
  ~Translation() = default;

  /// The innermost one.
  Graph& graph() { return scopes_.back().graph; }

  /// Calls `body`, with the source op as the origin of the nodes that it adds and of its errors.
  void in_op(std::string_view type, std::string_view name, const std::function<void()>& body);
  /// Builds a subgraph with these inputs. `body` returns its outputs, and may look up the names
  /// around it. Weights and known sizes are copied in, and other values are captured.
  Closure in_subgraph(const std::vector<Type>& inputs,
                      const std::function<std::vector<Value>(const std::vector<Value>&)>& body);

  /// Adds an input, with a symbol for each size that has a name instead of a number.
  Value input(const TensorSpec& spec);
  /// Names an input, a constant or a source op's result. One that was computed wider than it is
  /// declared gets its rounding mark here. Names must outlive the translation.
  void define(std::string_view name, SourceValue result);
  void define(std::string_view name, Value value) { define(name, {value, value.dtype()}); }
  /// Gives a name another value, from here to the end of the innermost graph.
  void redefine(std::string_view name, Value value);
  /// Frees a name of the innermost graph, at the end of the block that defined it.
  void forget(std::string_view name) { scopes_.back().values.remove(name); }
  /// For a file that holds several programs, each with names of its own.
  void forget_names() { scopes_.back().values.clear(); }
  /// The value as it was defined. It must be widened before any arithmetic.
  const SourceValue& lookup(std::string_view name);
  /// The value, cast to its declared type.
  Value as_declared(std::string_view name);
  /// Makes the named value an output of its declared type.
  void output(std::string_view output_name, std::string_view name);

  // The elements of a value that decides the graph's structure, such as a shape or a list of axes.

  /// Integers, as formulas. Each that depends on the elements of an input is a new symbol.
  std::vector<Dim> dims(Value value);
  /// The same, for integers that must not be negative.
  std::vector<Dim> sizes(Value value);
  /// Whether its elements follow from constants and sizes.
  bool is_known(Value value);

  // These two throw if the elements are not the same in every run.

  std::vector<int64_t> integers(Value value);
  /// The only element.
  double number(Value value);
  /// The only element, if it is known to be a whole number. It may have been cast to a float.
  std::optional<Dim> whole_number(Value value);

 private:
  struct Scope {
    Graph graph;
    KnownValues known{graph};
    NameTable<SourceValue> values;
    std::vector<Value> captured;
    std::map<int, Value> brought_in;  // By node of the graph around.
    std::map<int, std::vector<Dim>> measured;
  };

  KnownValues& known() { return scopes_.back().known; }
  std::vector<Dim> formulas(Value value, Dim (*measure_one)(Value));
  Value bring_in(size_t level, Value outer);

  std::shared_ptr<SourceOp> op_;  // The one that is being translated.
  std::deque<Scope> scopes_;      // The innermost last.
};

/// `x` as a value of a declared type, in which a negative size is any. Its rank may differ only if
/// the declared shape is fixed, as between a scalar and a list of one.
Value conform(Value x, DType dtype, const Extents& shape);

/// One row of an op table. An op with one result returns it; one with several, or one that must
/// say what type they are declared as, returns a `Results`.
template <class Reader, class Results>
struct OpRule {
  std::string_view name;
  std::variant<Value (*)(Reader&), Results (*)(Reader&)> translate;

  Results operator()(Reader& op) const {
    return std::visit([&](auto* function) { return Results{function(op)}; }, translate);
  }
};

/// The rules of several families of ops, by name.
template <class Rule>
class OpTable {
 public:
  OpTable(std::initializer_list<std::span<const Rule>> families) {
    for (const std::span<const Rule> family : families) {
      for (const Rule& rule : family) rules_.emplace(rule.name, &rule);
    }
  }

  bool contains(std::string_view name) const { return rules_.contains(name); }
  const Rule& at(std::string_view name) const { return *rules_.at(name); }

 private:
  std::unordered_map<std::string_view, const Rule*> rules_;
};

using OpCounts = std::map<std::string, int64_t>;

/// Throws one error that lists them all, if there are any.
void refuse_unsupported(const OpCounts& ops);

/// What `word`, the value of an op's parameter, stands for among `choices`.
template <class T>
T choose(std::string_view parameter, std::string_view word,
         std::initializer_list<std::pair<std::string_view, T>> choices) {
  std::vector<std::string_view> words;
  for (const auto& [name, meaning] : choices) {
    if (name == word) return meaning;
    words.push_back(name);
  }
  fail("expected {} to be one of {}, but found \"{}\"", parameter, joined(words), word);
}

/// Throws unless a parameter's list has `expected` entries.
void check_length(std::string_view parameter, size_t found, size_t expected);

}  // namespace pippin::importer
