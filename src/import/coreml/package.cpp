#include "import/coreml/package.h"

#include <nlohmann/json.hpp>
#include <set>

#include "import/limits.h"

namespace pippin::importer::coreml {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

constexpr std::string_view kManifest = "Manifest.json";

bool is_present(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

/// Such as the folder that unzipping made, or a downloaded repository.
void refuse_wrapper(const fs::path& folder) {
  std::error_code error;
  std::set<std::string> models;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    const fs::path extension = entry->path().extension();
    if (extension == ".mlpackage" || extension == ".onnx") models.insert(entry->path());
  }
  check(!error, "cannot be opened: {}", error.message());
  if (models.empty()) return;
  throw Error("this folder is not a model, but holds one", text("give {}", joined(models, " or ")));
}

[[noreturn]] void fail_no_package(const fs::path& given) {
  refuse_wrapper(given);
  const fs::path folder = given.has_filename() ? given : given.parent_path();  // A trailing slash.
  if (folder.extension() == ".mlmodelc" || is_present(folder / "coremldata.bin")) {
    throw Error("this is a compiled Core ML model (.mlmodelc), which only Apple's runtime reads",
                "use the .mlpackage that it was compiled from");
  }
  if (folder.extension() == ".mlpackage" || is_present(folder / "Data")) {
    throw Error(text("the package has no {}", kManifest), "copy or download the whole folder");
  }
  throw Error(text("this folder is not a Core ML package: it has no {}", kManifest),
              "give an .onnx file or an .mlpackage folder");
}

const Json& member(const Json& object, const std::string& key) {
  const auto found = object.find(key);
  if (found == object.end()) fail_damaged(text("\"{}\" is missing", key));
  return *found;
}

std::string string_member(const Json& object, const std::string& key) {
  const Json& value = member(object, key);
  if (!value.is_string()) fail_damaged(text("\"{}\" is not a string", key));
  return value.get<std::string>();
}

/// Relative to the package.
fs::path root_model_path(std::string_view json) {
  refuse_placeholder(json);
  check_limit(json.size(), kMaxManifestBytes, "bytes");
  const Json manifest = Json::parse(json, nullptr, /*allow_exceptions=*/false);
  if (manifest.is_discarded()) fail_damaged("it is cut off, or is not JSON");

  const std::string version = string_member(manifest, "fileFormatVersion");
  check(version.starts_with("1."), "expected version 1 of the format, but found {}", version);
  const Json& root =
      member(member(manifest, "itemInfoEntries"), string_member(manifest, "rootModelIdentifier"));
  const std::string name = string_member(root, "path");
  fs::path path = (fs::path("Data") / name).lexically_normal();
  check(*path.begin() == "Data" && name.find('\0') == std::string::npos,
        "the model \"{}\" lies outside the package", name);
  return path;
}

}  // namespace

ModelFile open_package(const fs::path& folder) {
  if (!is_present(folder / kManifest)) fail_no_package(folder);
  const fs::path model =
      within(kManifest, [&] { return root_model_path(Storage::map(folder / kManifest)->chars()); });
  if (!is_present(folder / model)) {
    throw Error(text("{} is missing", model.string()), "copy or download the whole folder");
  }
  return within(model.string(), [&] { return ModelFile::open(folder, folder / model); });
}

}  // namespace pippin::importer::coreml
