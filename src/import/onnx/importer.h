#pragma once

#include "import/files.h"
#include "import/import.h"
#include "import/summary.h"

namespace pippin::importer::onnx {

ImportedModel import_graph(ModelFile& file);
ModelSummary summarize(ModelFile& file);

}  // namespace pippin::importer::onnx
