#pragma once

#include "import/onnx/importer.h"

namespace pippin::importer::onnx {

/// ONNX says that axes of one name have one size. Exporters break that rule, and ONNX Runtime never
/// checks it. This model is deferred: for each run, only those that do agree are taken to be one.
ImportedModel import_with_loose_axes(ModelFile file, Initializers initializers);

}  // namespace pippin::importer::onnx
