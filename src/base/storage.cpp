#include "base/storage.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <system_error>

#include "base/error.h"

namespace pippin {
namespace {

std::string last_system_error() { return std::generic_category().message(errno); }

class OpenFile {
 public:
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  explicit OpenFile(const std::filesystem::path& path)
      : descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    if (descriptor_ < 0) fail("cannot be opened: {}", last_system_error());
  }
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile() { close(descriptor_); }

  int descriptor() const { return descriptor_; }

 private:
  int descriptor_;
};

}  // namespace

std::shared_ptr<const Storage> Storage::map(const std::filesystem::path& path) {
  const OpenFile file(path);
  struct stat status{};
  if (fstat(file.descriptor(), &status) != 0) fail("cannot be read: {}", last_system_error());
  check(!S_ISDIR(status.st_mode), "is a folder, not a file");
  check(S_ISREG(status.st_mode), "is not a regular file");

  auto storage = std::make_shared<Storage>();
  storage->identity_ = {static_cast<int64_t>(status.st_dev), static_cast<int64_t>(status.st_ino),
                        status.st_size,
                        status.st_ctim.tv_sec * 1'000'000'000 + status.st_ctim.tv_nsec};
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return storage;

  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.descriptor(), 0);
  if (start == MAP_FAILED) fail("cannot be mapped: {}", last_system_error());
  storage->owner_ = std::shared_ptr<void>(start, [size](void* pages) { munmap(pages, size); });
  storage->bytes_ = {static_cast<const std::byte*>(start), size};
  storage->mapped_ = true;
  return storage;
}

std::shared_ptr<const Storage> Storage::copy(std::span<const std::byte> bytes) {
  return hold(Tensor::copy_of({bytes.data(), DType::u8, {std::ssize(bytes)}}));
}

std::shared_ptr<const Storage> Storage::hold(const Tensor& tensor) {
  static std::atomic<int64_t> serial = 0;
  auto storage = std::make_shared<Storage>();
  storage->owner_ = std::make_shared<Tensor>(tensor);
  storage->bytes_ = {tensor.data<std::byte>(), static_cast<size_t>(tensor.byte_count())};
  storage->identity_ = {0, ++serial, -1, 0};  // No file has a negative size.
  return storage;
}

void Storage::release(std::span<const std::byte> part) const {
  if (!mapped_ || part.empty()) return;
  const auto page = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  const uintptr_t lead = reinterpret_cast<uintptr_t>(part.data()) % page;
  madvise(const_cast<std::byte*>(part.data() - lead), part.size() + lead, MADV_DONTNEED);
}

}  // namespace pippin
