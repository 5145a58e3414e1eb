#include "base/output_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <random>
#include <system_error>

#include "base/error.h"
#include "base/words.h"

namespace pippin {
namespace {

[[noreturn]] void fail_to_write() {
  fail("cannot be written: {}", std::generic_category().message(errno));
}

std::string link_to(int descriptor) { return text("/proc/self/fd/{}", descriptor); }

}  // namespace

void check_extension(const std::filesystem::path& path,
                     std::initializer_list<std::string_view> allowed) {
  const std::string extension = lower_case(path.extension().string());
  check(extension.empty() || std::ranges::count(allowed, extension) > 0,
        "{}: what is written here must end in {}", path.string(), joined(allowed, " or "));
}

OutputFile::OutputFile(const std::filesystem::path& path) {
  std::error_code error;
  const std::filesystem::file_status status = std::filesystem::status(path, error);
  if (exists(status) && !is_regular_file(status)) {
    // Renaming over something like /dev/null would destroy it.
    descriptor_ = open(path.c_str(), O_WRONLY | O_CLOEXEC);
  } else {
    target_ = std::filesystem::absolute(path, error);
    // Write through a link, not over it.
    if (!error) target_ = std::filesystem::weakly_canonical(target_, error);
    check(!error, "cannot be written: {}", error.message());
    draft_ = target_.parent_path() / text(".pippin-{:08x}", std::random_device()());
    const auto mode = exists(status) ? static_cast<mode_t>(status.permissions()) : 0666;
    // A draft without a name leaves nothing behind if the process is killed.
    descriptor_ = open(target_.parent_path().c_str(), O_WRONLY | O_CLOEXEC | O_TMPFILE, mode);
    is_nameless_ = descriptor_ >= 0 && access(link_to(descriptor_).c_str(), F_OK) == 0;
    if (is_nameless_) return;
    if (descriptor_ >= 0) close(descriptor_);
    descriptor_ = open(draft_.c_str(), O_WRONLY | O_CLOEXEC | O_CREAT | O_EXCL, mode);
  }
  if (descriptor_ < 0) fail_to_write();
}

OutputFile::~OutputFile() {
  close(descriptor_);
  if (!draft_.empty()) unlink(draft_.c_str());
}

void OutputFile::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(written);
    } else if (errno != EINTR) {
      fail_to_write();
    }
  }
}

void OutputFile::commit() {
  if (draft_.empty()) return;
  if (fsync(descriptor_) != 0) fail_to_write();
  if (is_nameless_ && linkat(AT_FDCWD, link_to(descriptor_).c_str(), AT_FDCWD, draft_.c_str(),
                             AT_SYMLINK_FOLLOW) != 0)
    fail_to_write();
  if (rename(draft_.c_str(), target_.c_str()) != 0) fail_to_write();
  draft_.clear();
}

}  // namespace pippin
