#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "pippin/array.h"
#include "pippin/model.h"

namespace pippin {

using NamedArrays = std::map<std::string, Array>;

/// A Core ML package or an ONNX file, as a function to trace, in which any of its weights can be
/// replaced. It is immutable and cheap to copy. Its files must not be changed in place meanwhile.
class PIPPIN_API TrainableModel {
 public:
  /// `function` is as in `Options`. The model must have no states, branches or loops, and no size
  /// that depends on elements.
  explicit TrainableModel(const std::filesystem::path& path, const std::string& function = {});

  const std::vector<TensorSpec>& inputs() const;
  const std::vector<TensorSpec>& outputs() const;
  /// Its named arrays of floats, in the order of their use. Of several that the file stores in one
  /// place, only the first is listed, and stands for them all.
  const std::vector<TensorSpec>& weights() const;

  /// A copy of a weight to train. f16 and bf16 come as f32.
  Tensor read_weight(const std::string& name) const;

  /// Makes the model part of the function that is being traced, which is traced again for other
  /// shapes of the inputs. `weights` replace some of its own, rounded as `save` would store them.
  /// Returns the outputs, in order.
  std::vector<Array> operator()(const NamedArrays& inputs, const NamedArrays& weights = {}) const;

  /// Writes a copy in the model's own format, with some weights replaced: whole or not at all, and
  /// never over the source. An ONNX model becomes one file, of up to 2 GB.
  void save(const std::filesystem::path& path, const NamedViews& weights) const;

 private:
  struct Source;

  std::shared_ptr<const Source> source_;
};

}  // namespace pippin
