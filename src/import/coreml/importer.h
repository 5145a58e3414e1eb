#pragma once

#include "import/files.h"
#include "import/import.h"
#include "import/summary.h"

namespace pippin::importer::coreml {

// An empty `function` means the default one.

ImportedModel import_function(ModelFile& file, const std::string& function);
ModelSummary summarize(ModelFile& file, const std::string& function);

}  // namespace pippin::importer::coreml
