#pragma once

#include "import/coreml/model.h"
#include "import/files.h"
#include "import/import.h"
#include "import/translation.h"

namespace pippin::importer::coreml {

/// One graph in the making, for a model and for every stage within it. Stages hand each other their
/// features by name.
struct Assembly {
  /// Throws if no input or earlier stage gives it.
  Value feature(std::string_view name) const;

  ModelFile& file;
  Translation translation{};
  std::map<std::string_view, Value> features{};
  /// What each state holds by now, in the order of the graph's last inputs.
  std::vector<Value> states{};
  ImportedModel imported{};
};

// Each reads its model's inputs from the features, and adds its outputs to them.

void add_program(Assembly& assembly, const ModelProto& model);
void add_suppression(Assembly& assembly, const ModelProto& model);

}  // namespace pippin::importer::coreml
