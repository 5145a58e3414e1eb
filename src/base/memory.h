#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace pippin {

inline constexpr int64_t kCacheLine = 64;

/// Uninitialised memory that starts on a cache line; large blocks ask for huge pages. Throws,
/// without trying, for more than the machine has.
std::shared_ptr<std::byte> allocate(int64_t bytes);

}  // namespace pippin
