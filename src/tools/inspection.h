#pragma once

#include <filesystem>
#include <string>

#include "base/error.h"
#include "import/summary.h"

namespace pippin {

struct Inspection {
  std::filesystem::path model;
  ModelSummary summary;
};

/// Compiles nothing, and so works on a model with unsupported ops.
inline Inspection inspect(const std::filesystem::path& model, const std::string& function) {
  return {model, within(model.string(), [&] { return summarize_model(model, function); })};
}

}  // namespace pippin
