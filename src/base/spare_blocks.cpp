#include "base/spare_blocks.h"

#include <malloc.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <mutex>

namespace pippin {
namespace {

constexpr int64_t kMostBytes = int64_t{256} << 20;

struct Mapping {
  void* base = nullptr;
  int64_t bytes = 0;

  void unmap() const { munmap(base, bytes); }
};

struct Spares {
  std::mutex mutex;  // Only ever tried: in the child of a fork, its holder may not exist.
  std::array<Mapping, 8> blocks{};  // The oldest first.
  size_t count = 0;
  int64_t bytes = 0;

  Mapping remove(size_t index) {
    const Mapping block = blocks[index];
    std::shift_left(blocks.begin() + index, blocks.begin() + count--, 1);
    bytes -= block.bytes;
    return block;
  }
};

constinit Spares spares;

}  // namespace

void* take_spare_block(int64_t bytes) {
  const std::unique_lock lock(spares.mutex, std::try_to_lock);
  for (size_t i = lock ? spares.count : 0; i-- > 0;) {
    if (spares.blocks[i].bytes == bytes) return spares.remove(i).base;
  }
  return nullptr;
}

void give_spare_block(void* base, int64_t bytes) {
  const Mapping block{base, bytes};
  const std::unique_lock lock(spares.mutex, std::try_to_lock);
  if (!lock || bytes > kMostBytes) return block.unmap();
  while (spares.count == spares.blocks.size() || spares.bytes + bytes > kMostBytes) {
    spares.remove(0).unmap();
  }
  spares.blocks[spares.count++] = block;
  spares.bytes += bytes;
}

void release_spare_memory() {
  if (const std::unique_lock lock(spares.mutex, std::try_to_lock); lock) {
    while (spares.count > 0) spares.remove(0).unmap();
  }
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

}  // namespace pippin
