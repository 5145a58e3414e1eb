#pragma once

// One side of a comparison.

#include "api/options.h"
#include "formats/bytes.h"
#include "tools/compare/compare.h"

namespace pippin {

/// A model as it was imported for one set of inputs, and how its side runs it.
struct Specimen {
  /// Its ops' results that depend on the inputs and that the outputs need, in order.
  std::vector<const SourceTensor*> activations() const;
  /// Whether any of those is in a type of 16 bits or fewer, or is computed as if it were.
  bool is_coarse() const;

  ImportedModel source;
  std::vector<Tensor> arguments;  ///< For each input of the graph. States are zeros.
  std::shared_ptr<const Executable> whole;
  CompileOptions compile;
};

/// A configuration, loaded. Its functions take the inputs of any model that has the same ones, by
/// name or else by position.
class Subject {
 public:
  explicit Subject(Configuration configuration);

  const Configuration& configuration() const { return configuration_; }
  const Settings& settings() const { return settings_; }
  const Model& model() const { return model_; }
  std::string description() const;

  std::vector<NamedTensor> run(std::span<const NamedTensor> inputs) const;
  Specimen specimen(std::span<const NamedTensor> inputs) const;

 private:
  ImportedModel import() const;
  std::vector<Tensor> arguments(std::span<const NamedTensor> inputs) const;

  Configuration configuration_;
  Settings settings_;
  Model model_;
};

std::string_view name_of(Precision precision);

inline std::vector<TensorView> views_of(std::span<const Tensor> tensors) {
  return {tensors.begin(), tensors.end()};
}

}  // namespace pippin
