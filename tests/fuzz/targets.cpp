// A libFuzzer target for each of Pippin's parsers. PIPPIN_FUZZ_TARGET says which one runs. Whatever
// its input is, a parser must return or throw an `Error`.

#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <iostream>
#include <map>

#include "devices/cpu/cpu_device.h"
#include "devices/cpu/kernel_set.h"
#include "formats/npy.h"
#include "formats/picture.h"
#include "formats/safetensors.h"
#include "import/coreml/importer.h"
#include "import/coreml/package.h"
#include "import/onnx/importer.h"
#include "ir/parser.h"
#include "ir/printer.h"
#include "ir/verifier.h"
#include "ops/ops.h"
#include "runtime/executable.h"
#include "runtime/layer.h"
#include "tools/ops/survey.h"

namespace pippin {
namespace {

namespace fs = std::filesystem;
using importer::ModelFile;

/// In a Core ML input, this stands between the model and its weight file.
constexpr std::string_view kWeightsFollow = "<weights>";

/// A block of just that size, so that a read past its end is seen. A mapped file would hide that.
StoredBytes stored(std::string_view input) {
  const auto storage = Storage::copy(std::as_bytes(std::span(input)));
  return {storage, storage->chars()};
}

void tolerating_errors(const auto& body) {
  try {
    body();
  } catch (const Error&) {
  }
}

const Device& cpu_device() {
  static const auto device = make_cpu_device(cpu::best_kernels(), 1);
  return *device;
}

void compile(ImportedModel model) { Executable("", std::move(model), cpu_device(), {}); }

/// A package on disk, for the files that are found by their names.
class Package {
 public:
  static const Package& get() {
    static const Package package;
    return package;
  }
  ~Package() { fs::remove_all(folder); }

  void write(std::string_view name, std::string_view content) const {
    fs::remove(folder / name);  // An earlier input's may still be mapped.
    std::ofstream(folder / name, std::ios::binary) << content;
  }

  const fs::path folder = fs::temp_directory_path() / text("pippin-fuzz-{}", getpid());

 private:
  Package() { fs::create_directories(folder / "weights"); }
};

void fuzz_coreml(std::string_view input) {
  const Package& package = Package::get();
  const size_t end = std::min(input.find(kWeightsFollow), input.size());
  package.write("weights/weight.bin",
                input.substr(std::min(end + kWeightsFollow.size(), input.size())));
  const auto storage = stored(input.substr(0, end)).storage;
  ModelFile file{storage,
                 importer::model_message(*storage),
                 {package.folder, package.folder / "model.mlmodel"}};
  tolerating_errors([&] { importer::coreml::summarize(file, ""); });
  compile(importer::coreml::import_function(file, ""));
}

void fuzz_manifest(std::string_view input) {
  Package::get().write("Manifest.json", input);
  importer::coreml::open_package(Package::get().folder);
}

void fuzz_onnx(std::string_view input) {
  const auto storage = stored(input).storage;
  ModelFile file{storage, importer::model_message(*storage), {}};
  tolerating_errors([&] { importer::onnx::summarize(file); });
  compile(importer::onnx::import_graph(file));
}

/// Copying reads every element.
void touch(const std::vector<NamedTensor>& tensors) {
  for (const NamedTensor& found : tensors) Tensor::copy_of(found.tensor);
}

void fuzz_npy(std::string_view input) { Tensor::copy_of(read_npy(stored(input))); }
void fuzz_npz(std::string_view input) { touch(read_npz(stored(input))); }
void fuzz_safetensors(std::string_view input) { touch(read_safetensors(stored(input))); }

void fuzz_picture(std::string_view input) {
  TensorSpec spec{"x", DType::u8, std::vector<Dimension>(4)};
  spec.pixels = input.size() % 2 == 0 ? Pixels::bgr : Pixels::gray;
  if (is_picture(input)) read_picture(input, spec);
}

void fuzz_case_table(std::string_view input) {
  for (const OpCase& op_case : parse_cases(input)) run_case(op_case, cpu_device(), {.seed = 0});
}

void fuzz_log_line(std::string_view input) { parse_layer(input); }

void fuzz_graph_text(std::string_view input) {
  Graph graph = parse_graph(input, all_ops());
  to_string(graph);
  verify(graph);
}

using Target = void (*)(std::string_view);

Target chosen_target() {
  const std::map<std::string_view, Target> targets = {{"case_table", fuzz_case_table},
                                                      {"coreml", fuzz_coreml},
                                                      {"graph_text", fuzz_graph_text},
                                                      {"log_line", fuzz_log_line},
                                                      {"manifest", fuzz_manifest},
                                                      {"npy", fuzz_npy},
                                                      {"npz", fuzz_npz},
                                                      {"onnx", fuzz_onnx},
                                                      {"picture", fuzz_picture},
                                                      {"safetensors", fuzz_safetensors}};
  const char* name = std::getenv("PIPPIN_FUZZ_TARGET");
  if (name && targets.contains(name)) return targets.at(name);
  std::cerr << "set PIPPIN_FUZZ_TARGET to one of:";
  for (const auto& target : targets) std::cerr << ' ' << target.first;
  std::cerr << '\n';
  std::_Exit(2);
}

}  // namespace
}  // namespace pippin

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  static const pippin::Target target = pippin::chosen_target();
  pippin::tolerating_errors([&] { target({data, size}); });
  return 0;
}
