#pragma once

// The files that make up a model, and what else people find in their place.

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "base/storage.h"
#include "import/protobuf.h"

namespace pippin::importer {

/// Throws if the bytes are what a failed download leaves behind: a Git LFS pointer or a web page.
void refuse_placeholder(std::string_view bytes);

/// The message in a model's main file. Throws, saying what the file is instead, if it holds none.
Message model_message(const Storage& file);

/// The weight files of one model, each mapped once. A file must resolve to a place under the
/// model's folder as it was given, or under the folder of the resolved model file. The second
/// admits the Hugging Face cache, where every file is a link into one folder of blobs.
class WeightFiles {
 public:
  /// For a model in memory, which can have none.
  WeightFiles() = default;
  /// Names are relative to the folder of `model_file`, which lies in `model_folder` or below it.
  WeightFiles(const std::filesystem::path& model_folder, const std::filesystem::path& model_file);

  /// `size` bytes from `offset` in the file called `name`, which must reach that far.
  struct Part {
    std::shared_ptr<const Storage> storage;
    std::string_view bytes;
  };
  Part read(std::string_view name, int64_t offset, int64_t size);

 private:
  std::filesystem::path locate(std::string_view name) const;

  std::filesystem::path base_;
  std::filesystem::path given_folder_;
  std::filesystem::path resolved_folder_;
  std::map<std::string, std::shared_ptr<const Storage>, std::less<>> mapped_;
};

/// A model's main file, and the way to its others.
struct ModelFile {
  /// `file` lies in `folder` or below it.
  static ModelFile open(const std::filesystem::path& folder, const std::filesystem::path& file);

  std::shared_ptr<const Storage> storage;
  Message message;  ///< Points into `storage`, as does everything that is read from it.
  WeightFiles weights;
};

}  // namespace pippin::importer
