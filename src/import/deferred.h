#pragma once

#include <span>

#include "import/import.h"

namespace pippin {

/// A model whose graph depends on something about its inputs: a rank, a size, or a few elements
/// such as a list of axes. It is translated for each answer that runs give. Immutable.
class DeferredModel {
 public:
  virtual ~DeferredModel() = default;

  /// Equal for two runs only if one graph serves both. The inputs are in the order of `inputs`.
  virtual std::string key_of(std::span<const TensorView> views) const = 0;
  /// The result may be deferred again, on something else.
  virtual ImportedModel import_for(std::span<const TensorView> views) const = 0;

  /// As the file declares them.
  std::vector<TensorSpec> inputs;
  std::vector<TensorSpec> outputs;
  std::string question;  ///< Such as `the elements of input "axes"`.
};

}  // namespace pippin
