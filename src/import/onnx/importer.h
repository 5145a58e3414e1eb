#pragma once

#include "import/files.h"
#include "import/import.h"
#include "import/summary.h"

namespace pippin::importer::onnx {

/// By the name of an input, and its axis.
using AxisNames = std::map<std::pair<std::string, size_t>, std::string>;
using Initializers = std::map<std::string, Literal>;

/// Where a caller wants a model to differ from its file.
struct Amendments {
  /// Other elements for the main graph's dense initializers. A name that it lacks is ignored.
  Initializers initializers{};
  AxisNames axis_names{};
};

ImportedModel import_graph(ModelFile& file);
ImportedModel import_graph(ModelFile& file, const Amendments& amendments);
ModelSummary summarize(ModelFile& file);

}  // namespace pippin::importer::onnx
