#include "base/memory.h"

#include <sys/mman.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <mutex>

#include "base/arithmetic.h"

namespace pippin {
namespace {

constexpr int64_t kHugePage = int64_t{2} << 20;
constexpr int64_t kPage = int64_t{64} << 10;  // A multiple of every base page size.

int64_t machine_memory() {
  struct sysinfo info{};
  if (sysinfo(&info) != 0) return INT64_MAX / 2;
  return static_cast<int64_t>((info.totalram + info.totalswap) * info.mem_unit);
}

std::shared_ptr<std::byte> allocate_small(int64_t bytes) {
  void* block = std::aligned_alloc(kCacheLine, round_up(std::max<int64_t>(bytes, 1), kCacheLine));
  check(block != nullptr, "out of memory: {} bytes are needed", bytes);
  return {static_cast<std::byte*>(block), [](std::byte* start) { std::free(start); }};
}

struct Mapping {
  void* base = nullptr;
  int64_t bytes = 0;
};

/// The large blocks that were freed last. A caller that drops each result and asks for the next
/// gets the same pages back, which spares the system zeroing them: that can cost more than the
/// kernel.
class SpareBlocks {
 public:
  // The lock is only ever tried: in the child of a fork, its holder may not exist.

  void* take(int64_t bytes) {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    for (size_t i = lock ? count_ : 0; i-- > 0;) {
      if (blocks_[i].bytes == bytes) return remove(i).base;
    }
    return nullptr;
  }

  void give(Mapping block) {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock || block.bytes > kMostBytes) return unmap(block);
    while (count_ == blocks_.size() || bytes_ + block.bytes > kMostBytes) unmap(remove(0));
    blocks_[count_++] = block;
    bytes_ += block.bytes;
  }

 private:
  static constexpr int64_t kMostBytes = int64_t{256} << 20;

  static void unmap(Mapping block) { munmap(block.base, block.bytes); }

  Mapping remove(size_t index) {
    const Mapping block = blocks_[index];
    std::shift_left(blocks_.begin() + index, blocks_.begin() + count_--, 1);
    bytes_ -= block.bytes;
    return block;
  }

  std::mutex mutex_;
  std::array<Mapping, 8> blocks_{};  // The oldest first.
  size_t count_ = 0;
  int64_t bytes_ = 0;
};

constinit SpareBlocks spare_blocks;

/// Only the whole huge pages are asked for, so that a block never costs more than its size.
std::shared_ptr<std::byte> allocate_large(int64_t bytes) {
  const int64_t mapped = round_up(bytes, kPage) + kHugePage;
  void* spare = spare_blocks.take(mapped);
  void* base =
      spare ? spare
            : mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  check(base != MAP_FAILED, "out of memory: {} bytes are needed", bytes);
  std::byte* start =
      static_cast<std::byte*>(base) + (-reinterpret_cast<uintptr_t>(base) & (kHugePage - 1));
  if (!spare) madvise(start, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  return {start, [base, mapped](std::byte*) { spare_blocks.give({base, mapped}); }};
}

}  // namespace

std::shared_ptr<std::byte> allocate(int64_t bytes) {
  static const int64_t limit = machine_memory();
  check(bytes >= 0 && bytes <= limit, "out of memory: {} bytes are needed, and the machine has {}",
        bytes, limit);
  return bytes < kHugePage ? allocate_small(bytes) : allocate_large(bytes);
}

}  // namespace pippin
