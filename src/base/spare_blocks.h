#pragma once

// The large blocks that were freed last. A caller that drops each result and asks for the next
// gets the same pages back, which spares the system zeroing them: that can cost more than the
// kernel.

#include <cstdint>

namespace pippin {

/// A mapping of exactly this size, or null.
void* take_spare_block(int64_t bytes);
/// Keeps a mapping, or unmaps it.
void give_spare_block(void* base, int64_t bytes);

/// Returns to the system the spare blocks, and the free pages of the C library's heap.
void release_spare_memory();

}  // namespace pippin
