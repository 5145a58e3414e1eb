#pragma once

#include "import/files.h"
#include "import/import.h"
#include "import/summary.h"

namespace pippin::importer::onnx {

/// By the name of an input, and its axis.
using AxisNames = std::map<std::pair<std::string, size_t>, std::string>;

ImportedModel import_graph(ModelFile& file);
/// With other names for some of the inputs' axes.
ImportedModel import_graph(ModelFile& file, const AxisNames& names);
ModelSummary summarize(ModelFile& file);

}  // namespace pippin::importer::onnx
