#pragma once

// A model's files, kept in order to write a copy with other weights. A weight keeps its type and
// its shape, so the copy is the same bytes with some of them replaced, and nothing that Pippin
// doesn't read can be lost.

#include <filesystem>
#include <map>
#include <string>

#include "import/files.h"
#include "ir/graph.h"

namespace pippin {

/// A byte of a file.
struct FilePlace {
  /// For a constant that lies in a file, as an array.
  static std::optional<FilePlace> of(const Literal& literal);

  Storage::Identity file;
  int64_t offset;

  friend auto operator<=>(const FilePlace&, const FilePlace&) = default;
};

/// Dense elements, by where the ones that they replace begin.
using Patches = std::map<FilePlace, Tensor>;

class SourceModel {
 public:
  /// A Core ML package or an ONNX file.
  explicit SourceModel(const std::filesystem::path& path);

  /// What the model calls a constant of its imported graph that lies at `place`. It may be empty.
  std::string name_of(Value constant, const FilePlace& place) const;

  /// Writes the copy whole or not at all, and never over the source. An ONNX model becomes one
  /// file, with any external data inside it. Errors leave naming `path` to the caller.
  void save_copy(const std::filesystem::path& path, const Patches& patches) const;

 private:
  void save_package(const std::filesystem::path& path, const Patches& patches) const;
  void save_onnx(const std::filesystem::path& path, const Patches& patches) const;

  std::filesystem::path folder_;  // Empty but for a package.
  importer::ModelFile model_;
  std::map<std::filesystem::path, std::shared_ptr<const Storage>> package_files_;
  std::map<FilePlace, std::string> initializers_;
};

}  // namespace pippin
