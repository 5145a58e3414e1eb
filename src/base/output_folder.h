#pragma once

#include <filesystem>

namespace pippin {

/// A folder that is written whole or not at all: until `commit`, what was at its path stays there.
/// Errors leave naming the folder to the caller.
class OutputFolder {
 public:
  explicit OutputFolder(const std::filesystem::path& path);
  OutputFolder(const OutputFolder&) = delete;
  OutputFolder& operator=(const OutputFolder&) = delete;
  ~OutputFolder();

  /// Where to write the file with this relative name. The folders on the way are made.
  std::filesystem::path place_for(const std::filesystem::path& name) const;
  /// Replaces any earlier folder, in one step.
  void commit();

 private:
  std::filesystem::path target_;
  std::filesystem::path draft_;
};

}  // namespace pippin
