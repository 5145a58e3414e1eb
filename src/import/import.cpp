#include "import/import.h"

#include "import/coreml/importer.h"
#include "import/coreml/model.h"
#include "import/coreml/package.h"
#include "import/onnx/importer.h"
#include "import/summary.h"

namespace pippin {
namespace {

namespace fs = std::filesystem;
using namespace importer;

/// Opens the model at `path`, and hands it to the function for its format.
template <class Result>
Result read_model(const fs::path& path, const std::string& function,
                  Result (*read_onnx)(ModelFile&),
                  Result (*read_coreml)(ModelFile&, const std::string&)) {
  std::error_code ignored;  // Opening it will say what is wrong.
  if (fs::is_directory(path, ignored)) {
    ModelFile model = coreml::open_package(path);
    return read_coreml(model, function);
  }
  ModelFile model = ModelFile::open(path.parent_path(), path);
  if (coreml::is_model(model.message)) return read_coreml(model, function);
  check(function.empty(), "the function \"{}\" was asked for, but an ONNX model has only one graph",
        function);
  return read_onnx(model);
}

}  // namespace

ImportedModel import_model(const fs::path& path, const std::string& function) {
  return read_model(path, function, onnx::import_graph, coreml::import_function);
}

ImportedModel import_model(std::shared_ptr<const Storage> onnx) {
  ModelFile model{onnx, model_message(*onnx), {}};
  if (coreml::is_model(model.message)) {
    throw Error("the bytes are a Core ML model, not an ONNX one", "load its package by its path");
  }
  return onnx::import_graph(model);
}

ModelSummary summarize_model(const fs::path& path, const std::string& function) {
  return read_model(path, function, onnx::summarize, coreml::summarize);
}

}  // namespace pippin
