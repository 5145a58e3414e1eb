#pragma once

#include "import/coreml/program.h"
#include "import/translation.h"

namespace pippin::importer::coreml {

/// The opsets, by the release of iOS that brought each.
enum class Opset : uint8_t { ios15, ios16, ios17, ios18, ios26 };

/// What the ops of one function share.
struct Scope {
  ModelFile& file;
  Opset opset;
  Translation& translation;
  /// The constants that a graph cannot hold: strings and lists.
  std::unordered_map<std::string_view, ValueProto> words{};
  std::set<std::string_view> states{};
  std::optional<Classes> classes{};
};

/// Adds the block's operations to the innermost graph.
void translate_block(Scope& scope, const Block& block);

/// One operation, as its translation sees it. Every parameter is a named input, which may be a
/// variable or a constant in its place.
class OpReader {
 public:
  OpReader(Scope& scope, const Operation& op) : scope_(scope), op_(op) {}

  Translation& translation() const { return scope_.translation; }
  Graph& graph() const { return scope_.translation.graph(); }
  Opset opset() const { return scope_.opset; }
  size_t output_count() const { return op_.outputs.size(); }
  /// For the few ops whose meaning is in their blocks or in the types that they declare.
  const Operation& operation() const { return op_; }
  Scope& scope() const { return scope_; }

  bool has(std::string_view name) const;
  /// Widened, if it is f16 or bf16.
  Value input(std::string_view name) const { return widen(stored(name)); }
  /// Null if it is left out.
  Value optional_input(std::string_view name) const { return has(name) ? input(name) : Value{}; }
  /// For a parameter that takes a tuple.
  std::vector<Value> inputs(std::string_view name) const;
  /// As it was defined, for an op that does no arithmetic on it.
  Value stored(std::string_view name) const { return value_of(binding(name)); }
  /// A tensor among the op's attributes, where a constant keeps its value.
  Value attribute(std::string_view name) const;

  /// Integers as formulas, or as symbols if only a run can tell. Sizes must not be negative.
  std::vector<Dim> dims(std::string_view name) const;
  std::vector<Dim> sizes(std::string_view name) const;

  // Parameters that must be known before a run. Without a fallback, they must be given.

  std::vector<int64_t> integers(std::string_view name) const;
  std::vector<int64_t> integers(std::string_view name, std::vector<int64_t> fallback) const;
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = {}) const;
  bool flag(std::string_view name) const { return integer(name, 0) != 0; }
  double number(std::string_view name, std::optional<double> fallback = {}) const;
  std::string_view string(std::string_view name, std::string_view fallback = {}) const;
  std::vector<std::string> labels(std::string_view name) const;

  /// Names the results, with the types that the operation declares for them.
  void finish(const std::vector<Value>& results) const;

 private:
  const Binding& binding(std::string_view name) const;
  Value value_of(const Binding& binding) const;
  const ValueProto& word(std::string_view name) const;

  Scope& scope_;
  const Operation& op_;
};

using Results = std::vector<Value>;
using Rule = OpRule<OpReader, Results>;

// The families of ops, a file each.
std::span<const Rule> compression_rules();
std::span<const Rule> control_rules();
std::span<const Rule> list_rules();
std::span<const Rule> elementwise_rules();
std::span<const Rule> image_rules();
std::span<const Rule> index_rules();
std::span<const Rule> layer_rules();
std::span<const Rule> pattern_rules();
std::span<const Rule> random_rules();
std::span<const Rule> recurrent_rules();
std::span<const Rule> tensor_rules();

}  // namespace pippin::importer::coreml
