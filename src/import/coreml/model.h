#pragma once

// A Core ML `Model` message.

#include "import/coreml/features.h"
#include "import/coreml/program.h"
#include "pippin/signature.h"

namespace pippin::importer::coreml {

/// An ML Program, a model of non-maximum suppression, or else a pipeline.
struct ModelProto {
  std::vector<Feature> inputs;
  std::vector<Feature> outputs;
  Metadata metadata;

  std::optional<Function> function;
  std::optional<Message> suppression;
  std::vector<ModelProto> stages;
};

/// Whether a file's message is a Core ML model of any kind.
bool is_model(const Message& message);

/// Reads the function called `function`, or the default one if that is empty. Throws, saying what
/// the model is instead, if it is of another kind.
ModelProto read_model(const Message& message, std::string_view function);

}  // namespace pippin::importer::coreml
