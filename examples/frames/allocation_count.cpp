// A program's own definitions of these functions replace the C library's in every shared library
// too. Each counts the call and hands it on to glibc.

#include "allocation_count.h"

#include <malloc.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>

namespace {

constinit std::atomic<int64_t> count = 0;

void* counted(void* block) {
  count.fetch_add(1, std::memory_order_relaxed);
  return block;
}

}  // namespace

int64_t allocation_count() { return count.load(); }

extern "C" {

void* __libc_malloc(size_t size);
void* __libc_calloc(size_t items, size_t size);
void* __libc_realloc(void* block, size_t size);
void* __libc_memalign(size_t alignment, size_t size);
void* __libc_valloc(size_t size);
void* __libc_pvalloc(size_t size);

void* malloc(size_t size) noexcept { return counted(__libc_malloc(size)); }
void* calloc(size_t items, size_t size) noexcept { return counted(__libc_calloc(items, size)); }
void* realloc(void* block, size_t size) noexcept { return counted(__libc_realloc(block, size)); }
void* valloc(size_t size) noexcept { return counted(__libc_valloc(size)); }
void* pvalloc(size_t size) noexcept { return counted(__libc_pvalloc(size)); }

void* memalign(size_t alignment, size_t size) noexcept {
  return counted(__libc_memalign(alignment, size));
}

void* aligned_alloc(size_t alignment, size_t size) noexcept { return memalign(alignment, size); }

int posix_memalign(void** block, size_t alignment, size_t size) noexcept {
  *block = memalign(alignment, size);
  return *block != nullptr ? 0 : ENOMEM;
}

void* mmap(void* hint, size_t size, int protection, int flags, int file, off_t offset) noexcept {
  const long address = syscall(SYS_mmap, hint, size, protection, flags, file, offset);
  return counted(reinterpret_cast<void*>(address));
}

}  // extern "C"
