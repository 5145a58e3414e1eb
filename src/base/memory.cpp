#include "base/memory.h"

#include <sys/mman.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <cstdlib>

#include "base/arithmetic.h"
#include "base/fork.h"
#include "base/spare_blocks.h"

namespace pippin {
namespace {

#ifndef __has_feature
#define __has_feature(name) 0
#endif
constexpr bool kIsSanitized = __has_feature(address_sanitizer);

constexpr int64_t kHugePage = int64_t{2} << 20;
constexpr int64_t kPage = int64_t{64} << 10;  // A multiple of every base page size.

std::byte* aligned(void* base, int64_t alignment) {
  return static_cast<std::byte*>(base) + (-reinterpret_cast<uintptr_t>(base) & (alignment - 1));
}

int64_t machine_memory() {
  struct sysinfo info{};
  if (sysinfo(&info) != 0) return INT64_MAX / 2;
  return static_cast<int64_t>((info.totalram + info.totalswap) * info.mem_unit);
}

/// `aligned_alloc` trims each block, and glibc caches the trimmings, which keeps freed neighbours
/// from merging. With sizes that vary, the heap would then grow without end.
std::shared_ptr<std::byte> allocate_small(int64_t bytes) {
  void* base = std::malloc(round_up(bytes, kCacheLine) + kCacheLine);
  check(base != nullptr, "out of memory: {} bytes are needed", bytes);
  return {aligned(base, kCacheLine), [base](std::byte*) { std::free(base); }};
}

/// Only the whole huge pages are asked for, so that a block never costs more than its size.
std::shared_ptr<std::byte> allocate_large(int64_t bytes) {
  const int64_t mapped = round_up(bytes, kPage) + kHugePage;
  void* spare = take_spare_block(mapped);
  void* base =
      spare ? spare
            : mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  check(base != MAP_FAILED, "out of memory: {} bytes are needed", bytes);
  std::byte* start = aligned(base, kHugePage);
  if (!spare) madvise(start, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  return {start, [base, mapped](std::byte*) { give_spare_block(base, mapped); }};
}

/// AddressSanitizer knows only the blocks of the heap, and sees no overrun into padding.
std::shared_ptr<std::byte> allocate_exactly(int64_t bytes) {
  void* start = nullptr;
  check(posix_memalign(&start, kCacheLine, bytes) == 0, "out of memory: {} bytes are needed",
        bytes);
  return {static_cast<std::byte*>(start), [](std::byte* block) { std::free(block); }};
}

}  // namespace

std::shared_ptr<std::byte> allocate(int64_t bytes) {
  const int64_t limit = once([] { return machine_memory(); });
  check(bytes >= 0 && bytes <= limit, "out of memory: {} bytes are needed, and the machine has {}",
        bytes, limit);
  if (kIsSanitized) return allocate_exactly(bytes);
  return bytes < kHugePage ? allocate_small(bytes) : allocate_large(bytes);
}

}  // namespace pippin
