#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "import/traits.h"
#include "ir/graph.h"
#include "pippin/signature.h"

namespace pippin {

class DeferredModel;

/// A weight or an op's result, by the model's names. Those in branches and loops aren't listed.
struct SourceTensor {
  std::string name;
  SourceOp op{};  ///< Empty for a weight that no op makes.
  Value value{};  ///< Null in a deferred model.
  DType declared = DType::f32;
};

/// A model as a graph, with what its file says beside the computation.
struct ImportedModel {
  /// Its inputs and outputs have the declared types. In between, f16 and bf16 are computed in f32,
  /// with a rounding mark on each source op's result.
  Graph graph;
  Metadata metadata;
  std::optional<Classes> classes;
  /// By the name of an input or an output.
  std::map<std::string, PortTraits> input_traits;
  std::map<std::string, PortTraits> output_traits;
  /// This many of the graph's last inputs are states, and as many of its last outputs are what
  /// they hold after a run.
  size_t state_count = 0;
  /// If set, there is no graph yet.
  std::shared_ptr<const DeferredModel> deferred;
  /// In source order.
  std::vector<SourceTensor> tensors{};
};

// Errors say what is wrong within the model, and leave naming the model to the caller.

/// Reads a Core ML package or an ONNX file. An empty `function` means the default one.
ImportedModel import_model(const std::filesystem::path& path, const std::string& function);

/// Reads a serialised ONNX model, which can have no external data.
ImportedModel import_model(std::shared_ptr<const Storage> onnx);

}  // namespace pippin
