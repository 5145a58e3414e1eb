#pragma once

#include <set>

#include "import/onnx/model.h"
#include "import/onnx/scope.h"

namespace pippin::importer::onnx {

/// An output of an op. ONNX doesn't store its type: unless `declared` says otherwise, a result in
/// f32 has the type of the op's first float input, and any other has its own.
struct Result {
  Result(Value value) : value(value) {}
  Result(Value value, DataType declared) : value(value), declared(declared) {}

  Value value;
  std::optional<DataType> declared;
};
using Results = std::vector<Result>;

/// One node, as its translation sees it. Inputs go by position and attributes by name.
class OpReader {
 public:
  OpReader(Scope& scope, const NodeProto& node)
      : scope_(scope), node_(node), first_read_(scope.reads()) {}

  Scope& scope() const { return scope_; }
  Translation& translation() const { return scope_.translation; }
  Graph& graph() const { return translation().graph(); }
  ModelFile& file() const { return scope_.file; }
  int64_t opset() const { return scope_.opset; }

  size_t input_count() const { return node_.inputs.size(); }
  bool has_input(size_t index);
  /// Widened, if it is f16 or bf16.
  Value input(size_t index) { return widen(source(index).value); }
  /// Null if it is left out.
  Value optional_input(size_t index) { return has_input(index) ? input(index) : Value{}; }
  /// All of them, of which there is at least one.
  std::vector<Value> inputs();
  /// As it was defined, for an op that does no arithmetic on it.
  const SourceValue& source(size_t index);
  /// An input of any kind.
  Object object(size_t index);
  DataType type_of(size_t index) { return object(index).type; }

  size_t output_count() const { return node_.outputs.size(); }
  bool has_output(size_t index) const;

  bool has(std::string_view name) const { return node_.attributes.contains(name); }
  /// Throws if it is absent.
  const AttributeProto& attribute(std::string_view name);
  int64_t integer(std::string_view name, int64_t fallback);
  bool flag(std::string_view name, bool fallback = false);
  double real(std::string_view name, float fallback);
  std::string_view string(std::string_view name, std::string_view fallback);
  std::vector<int64_t> integers(std::string_view name, std::vector<int64_t> fallback);
  Result tensor(std::string_view name);
  /// An attribute that names an element type. 0 counts as leaving it out.
  DataType data_type(std::string_view name, DataType fallback);
  /// An attribute that is a graph. Throws if it is absent.
  const GraphProto& body(std::string_view name);
  /// For attributes that make no difference to the result.
  void ignore(std::initializer_list<std::string_view> names) { read_.insert(names); }

  // A list that must be known before a run. Many began as the attribute `name` and became the input
  // `index` in a later opset, so either is taken.

  bool has_list(std::string_view name, size_t index) { return has(name) || has_input(index); }
  std::vector<Dim> dims(std::string_view name, size_t index);

  // These must be numbers before the graph can be built. If the model's inputs decide them, they
  // throw `Undecided`, and the model is translated anew for each answer that a run gives.

  std::vector<int64_t> fixed_list(std::string_view name, size_t index);
  std::vector<double> fixed_reals(std::string_view name, size_t index);
  int64_t fixed(const Dim& size) const;
  /// Throws `Undecided` if that could make the input a constant.
  void demand(size_t index) const { scope_.demand(node_.inputs[index]); }

  /// What a translation returns if its outputs are of any kind.
  Results give(Objects outputs);

  /// Names the results, and throws if the translation passed over an input, an attribute or an
  /// output. An op can thus never lose one unnoticed, even in a future opset.
  void finish(const Results& results);

 private:
  DataType inherited_type(Value result);

  Scope& scope_;
  const NodeProto& node_;
  size_t first_read_;
  Objects outputs_;
  std::set<std::string_view> read_;
  size_t inputs_read_ = 0;
};

/// Defines the constants of `graph` and the results of its ops, in the innermost block.
void translate_graph(Scope& scope, const GraphProto& graph);
/// Translates a graph within an op into the innermost graph, and returns its outputs.
Objects translate_body(Scope& scope, const GraphProto& body, const Objects& inputs);

using Rule = OpRule<OpReader, Results>;

// The families of ops, a file each.
std::span<const Rule> attention_rules();
std::span<const Rule> control_rules();
std::span<const Rule> detection_rules();
std::span<const Rule> elementwise_rules();
std::span<const Rule> image_rules();
std::span<const Rule> index_rules();
std::span<const Rule> iterative_rules();
std::span<const Rule> language_rules();
std::span<const Rule> layer_rules();
std::span<const Rule> loss_rules();
std::span<const Rule> packing_rules();
std::span<const Rule> quantization_rules();
std::span<const Rule> random_rules();
std::span<const Rule> recurrent_rules();
std::span<const Rule> signal_rules();
std::span<const Rule> sequence_rules();
std::span<const Rule> sliding_rules();
std::span<const Rule> tensor_rules();

}  // namespace pippin::importer::onnx
