#pragma once

#include <set>

#include "import/onnx/model.h"
#include "import/translation.h"

namespace pippin::importer::onnx {

/// An output of an op. ONNX doesn't store its type: unless `declared` says otherwise, a result in
/// f32 has the type of the op's first float input, and any other has its own.
struct Result {
  Result(Value value) : value(value) {}
  Result(Value value, DType declared) : value(value), declared(declared) {}

  Value value;
  std::optional<DType> declared;
};
using Results = std::vector<Result>;

/// One node, as its translation sees it. Inputs go by position and attributes by name.
class OpReader {
 public:
  OpReader(Translation& translation, ModelFile& file, const NodeProto& node, int64_t opset)
      : translation_(translation), file_(file), node_(node), opset_(opset) {}

  Translation& translation() const { return translation_; }
  Graph& graph() const { return translation_.graph(); }
  ModelFile& file() const { return file_; }
  int64_t opset() const { return opset_; }

  bool has_input(size_t index);
  /// Widened, if it is f16 or bf16.
  Value input(size_t index) { return widen(source(index).value); }
  /// Null if it is left out.
  Value optional_input(size_t index) { return has_input(index) ? input(index) : Value{}; }
  /// All of them, of which there is at least one.
  std::vector<Value> inputs();
  /// As it was defined, for an op that does no arithmetic on it.
  const SourceValue& source(size_t index);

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
  Value tensor(std::string_view name);
  /// An attribute that is a graph. Throws if it is absent.
  const GraphProto& body(std::string_view name);
  /// For attributes that make no difference to the result.
  void ignore(std::initializer_list<std::string_view> names) { read_.insert(names); }

  // A list that must be known before a run. Many began as the attribute `name` and became the input
  // `index` in a later opset, so either is taken.

  bool has_list(std::string_view name, size_t index) { return has(name) || has_input(index); }
  std::vector<Dim> dims(std::string_view name, size_t index);
  std::vector<int64_t> fixed_list(std::string_view name, size_t index);

  /// Names the results, and throws if the translation passed over an input, an attribute or an
  /// output. An op can thus never lose one unnoticed, even in a future opset.
  void finish(const Results& results);

 private:
  DType inherited_type(Value result);

  Translation& translation_;
  ModelFile& file_;
  const NodeProto& node_;
  int64_t opset_;
  std::set<std::string_view> read_;
  size_t inputs_read_ = 0;
};

/// Defines the constants of `graph` and the results of its ops, in the innermost graph.
void translate_graph(Translation& translation, ModelFile& file, const GraphProto& graph,
                     int64_t opset);

using Rule = OpRule<OpReader, Results>;

// The families of ops, a file each.
std::span<const Rule> attention_rules();
std::span<const Rule> control_rules();
std::span<const Rule> elementwise_rules();
std::span<const Rule> image_rules();
std::span<const Rule> index_rules();
std::span<const Rule> layer_rules();
std::span<const Rule> quantization_rules();
std::span<const Rule> recurrent_rules();
std::span<const Rule> signal_rules();
std::span<const Rule> sliding_rules();
std::span<const Rule> tensor_rules();

}  // namespace pippin::importer::onnx
