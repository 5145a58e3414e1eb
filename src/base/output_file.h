#pragma once

#include <filesystem>
#include <string_view>

namespace pippin {

/// Keeps a mistyped path from replacing a model or a picture. One without an extension passes.
void check_extension(const std::filesystem::path& path,
                     std::initializer_list<std::string_view> allowed);

/// A file that is written whole or not at all: until `commit`, what was at its path stays there.
/// Errors leave naming the file to the caller.
class OutputFile {
 public:
  explicit OutputFile(const std::filesystem::path& path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void write(std::string_view bytes);
  void commit();

 private:
  std::filesystem::path target_;
  std::filesystem::path draft_;  ///< Empty once committed, and for a device or a pipe.
  int descriptor_ = -1;
  bool is_nameless_ = false;  ///< Whether the draft gets its name only at the end.
};

}  // namespace pippin
