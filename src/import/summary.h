#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "pippin/signature.h"

namespace pippin {

/// What a model's file says of it, read without translating any op.
struct ModelSummary {
  std::string format;  ///< Such as "ONNX (opset 17)" or "Core ML program (CoreML8)".
  std::vector<TensorSpec> inputs;
  std::vector<TensorSpec> outputs;
  std::vector<TensorSpec> states;
  Metadata metadata;
  std::map<std::string, int64_t> op_counts;
  std::map<std::string, int64_t> unsupported_op_counts;
  /// The size of the constants, by the name of their element type.
  std::map<std::string, int64_t> weight_bytes;
};

/// Fails on a damaged file as `import_model` does, but not on unsupported ops.
ModelSummary summarize_model(const std::filesystem::path& path, const std::string& function);

}  // namespace pippin
