#pragma once

// What both importers do around each op: names, rounding marks, origins and op tables.

#include <initializer_list>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <variant>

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
  Translation() = default;
  Translation(const Translation&) = delete;
  Translation& operator=(const Translation&) = delete;
  ~Translation() = default;

  Graph& graph() { return graph_; }

  /// Calls `body`, with the source op as the origin of the nodes that it adds and of its errors.
  template <class Body>
  void in_op(std::string_view type, std::string_view name, const Body& body) {
    const Origins origins{
        std::make_shared<SourceOp>(SourceOp{std::string(type), std::string(name)})};
    graph_.set_origins(origins);
    within(describe(origins), body);
    graph_.set_origins({});
  }

  /// Adds an input, with a symbol for each size that has a name instead of a number.
  Value input(const TensorSpec& spec);
  /// Names an input, a constant or a source op's result. One that was computed wider than it is
  /// declared gets its rounding mark here. Names must outlive the translation.
  void define(std::string_view name, SourceValue result);
  void define(std::string_view name, Value value) { define(name, {value, value.dtype()}); }
  /// The value as it was defined. It must be widened before any arithmetic.
  const SourceValue& lookup(std::string_view name) const;
  /// Makes the named value an output of its declared type.
  void output(std::string_view output_name, std::string_view name);

  // The elements of a value that decides the graph's structure, such as a shape or a list of axes.
  // Each throws if they are not known before a run.

  /// Integers, which may depend on the inputs' sizes.
  std::vector<Dim> dims(Value value);
  std::vector<int64_t> integers(Value value);
  /// The only element.
  double number(Value value);
  /// The only element, if it is known to be a whole number. It may have been cast to a float.
  std::optional<Dim> whole_number(Value value);

 private:
  Graph graph_;
  KnownValues known_{graph_};
  std::unordered_map<std::string_view, SourceValue> values_;
};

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
