#pragma once

#include <cstdint>

/// How often any thread or library of this process has asked for memory: by `malloc` and its
/// relatives, and so by `new`, or by `mmap`.
int64_t allocation_count();
