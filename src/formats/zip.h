#pragma once

// As much of the zip format as .npz files use. Errors leave naming the file to the caller.

#include <filesystem>
#include <initializer_list>
#include <string>
#include <vector>

#include "base/output_file.h"
#include "formats/bytes.h"

namespace pippin {

struct ZipMember {
  std::string name;
  StoredBytes content;
};

bool is_zip(std::string_view file);

/// Every member, checked against its CRC. Stored ones point into `file`; deflated ones are
/// expanded.
std::vector<ZipMember> read_zip(const StoredBytes& file);

/// Writes members without compression, and always in the zip64 form, so that size is no special
/// case.
class ZipWriter {
 public:
  explicit ZipWriter(const std::filesystem::path& path) : file_(path) {}

  /// The member's content is `pieces`, one after another.
  void add(std::string_view name, std::initializer_list<std::string_view> pieces);
  void commit();

 private:
  void write(std::string_view bytes);

  OutputFile file_;
  uint64_t written_ = 0;
  uint64_t member_count_ = 0;
  std::string directory_;
};

}  // namespace pippin
