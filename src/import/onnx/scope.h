#pragma once

// The names of an ONNX graph that is being translated, and what in it the inputs decide.

#include <set>

#include "import/onnx/object.h"

namespace pippin::importer::onnx {

/// What a translation may take as fixed, though it can differ from run to run.
struct Assumptions {
  std::map<std::string, size_t> ranks;      ///< Of inputs that declare none.
  std::map<std::string, Literal> elements;  ///< Of inputs.
  std::map<std::string, int64_t> formulas;  ///< Over the inputs' sizes, by their text.

  size_t count() const { return ranks.size() + elements.size() + formulas.size(); }
};

/// Thrown by a translation that cannot go on without these further assumptions. It is no `Error`:
/// the model is translated again, once a run has given the answers.
struct Undecided {
  std::set<std::string> ranks{};
  std::set<std::string> elements{};
  std::vector<Dim> formulas{};
};

class Scope {
 public:
  /// The most elements of an input that may decide the graph.
  static constexpr int64_t kMaxDecidingElements = 64;

  Scope(ModelFile& file, int64_t opset, const Assumptions& assumptions)
      : file(file), opset(opset), assumptions(assumptions) {}

  Translation translation;
  ModelFile& file;
  const int64_t opset;
  const Assumptions& assumptions;
  /// The counters of the loops around the op at hand, as keys from `keep`.
  std::vector<std::string_view> counters;

  /// Where an object came from, for finding the inputs that it depends on.
  struct Source {
    enum class Kind : uint8_t { op, shape_op, model_input, loop_input };

    Kind kind = Kind::op;
    size_t first_read = SIZE_MAX;  ///< An op's `reads()` when it began.
  };

  /// The name must outlive the scope.
  void define(std::string_view name, const Object& object, Source source);
  /// As values of the innermost graph.
  Object lookup(std::string_view name);
  /// The same, for a plain tensor.
  const SourceValue& lookup_tensor(std::string_view name);
  size_t reads() const { return reads_.size(); }
  /// Calls `body`, whose names hide those around it, and end with it.
  void in_block(const std::function<void()>& body);

  /// Returns a key, by which `translation.lookup` brings the value into any subgraph.
  std::string_view keep(Value value);

  /// Throws `Undecided` if assumptions about the inputs could make the named tensor a constant.
  void demand(std::string_view name) const;
  /// The formula's value, if that is constant or assumed.
  std::optional<int64_t> value_of(const Dim& formula) const;
  /// Throws `Undecided` if the formula follows from the inputs' sizes.
  void demand(const Dim& formula) const;

  /// Bounds the work of translating loops within loops, each of which may take several attempts.
  void count_op();

 private:
  struct Entry {
    std::string_view name;
    Object form;  // Its values are those of the graph that defined it.
    std::vector<std::string_view> keys;
    Source source;
    size_t end_of_reads;
  };

  const Entry& find(std::string_view name) const;

  std::deque<Entry> entries_;
  std::deque<NameTable<const Entry*>> blocks_{1};
  std::vector<const Entry*> reads_;
  std::deque<std::string> keys_;
  size_t op_count_ = 0;
};

}  // namespace pippin::importer::onnx
