#include "base/memory.h"

#include <sys/mman.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <cstdlib>

#include "base/arithmetic.h"
#include "base/spare_blocks.h"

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

/// Only the whole huge pages are asked for, so that a block never costs more than its size.
std::shared_ptr<std::byte> allocate_large(int64_t bytes) {
  const int64_t mapped = round_up(bytes, kPage) + kHugePage;
  void* spare = take_spare_block(mapped);
  void* base =
      spare ? spare
            : mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  check(base != MAP_FAILED, "out of memory: {} bytes are needed", bytes);
  std::byte* start =
      static_cast<std::byte*>(base) + (-reinterpret_cast<uintptr_t>(base) & (kHugePage - 1));
  if (!spare) madvise(start, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  return {start, [base, mapped](std::byte*) { give_spare_block(base, mapped); }};
}

}  // namespace

std::shared_ptr<std::byte> allocate(int64_t bytes) {
  static const int64_t limit = machine_memory();
  check(bytes >= 0 && bytes <= limit, "out of memory: {} bytes are needed, and the machine has {}",
        bytes, limit);
  return bytes < kHugePage ? allocate_small(bytes) : allocate_large(bytes);
}

}  // namespace pippin
