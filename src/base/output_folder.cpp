#include "base/output_folder.h"

#include <fcntl.h>

#include <cerrno>
#include <cstdio>
#include <random>

#include "base/error.h"

namespace pippin {
namespace {

namespace fs = std::filesystem;

void check_written(const std::error_code& error) {
  check(!error, "cannot be written: {}", error.message());
}

}  // namespace

OutputFolder::OutputFolder(const fs::path& path) {
  std::error_code error;
  target_ = fs::weakly_canonical(path, error);  // Write through a link, not over it.
  check_written(error);
  if (!target_.has_filename()) target_ = target_.parent_path();
  draft_ = target_.parent_path() / text(".pippin-{:08x}", std::random_device()());
  if (!fs::create_directory(draft_, error) && !error)
    error = std::make_error_code(std::errc::file_exists);
  check_written(error);
}

// After a commit, the draft's name is the earlier folder's.
OutputFolder::~OutputFolder() {
  std::error_code ignored;
  fs::remove_all(draft_, ignored);
}

fs::path OutputFolder::place_for(const fs::path& name) const {
  std::error_code error;
  fs::create_directories(draft_ / name.parent_path(), error);
  check_written(error);
  return draft_ / name;
}

void OutputFolder::commit() {
  std::error_code ignored;
  const unsigned how = fs::exists(target_, ignored) ? RENAME_EXCHANGE : 0;
  if (renameat2(AT_FDCWD, draft_.c_str(), AT_FDCWD, target_.c_str(), how) != 0)
    check_written({errno, std::generic_category()});
}

}  // namespace pippin
