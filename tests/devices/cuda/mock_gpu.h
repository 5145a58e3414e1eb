#pragma once

#include <gtest/gtest.h>

#include "devices/cuda/cuda_device.h"

namespace pippin::cuda {

inline Folders mock_folders() { return {own_binary().parent_path() / "../tests/mock_cuda"}; }

/// What `mock.h` exports for tests. It starts with the mock reset.
struct MockControls {
  MockControls() {
    const SharedLibrary library = find_library(mock_folders(), {"libcuda.so.1"});
    library.load(inject, "mock_fail");
    library.load(set, "mock_set");
    library.load(count, "mock_count");
    library.load(reset, "mock_reset");
    reset();
  }

  void (*inject)(const char* function, int status, int skipped) = nullptr;
  void (*set)(const char* setting, int64_t value) = nullptr;
  int64_t (*count)(const char* what) = nullptr;
  void (*reset)() = nullptr;
};

/// A test on the stand-in for NVIDIA's libraries. It fails if it leaks, or breaks one of CUDA's
/// rules.
class MockGpuTest : public testing::Test, protected MockControls {
 public:
  ~MockGpuTest() override {
    EXPECT_EQ(count("live objects"), live_before_);
    EXPECT_EQ(count("misuses"), 0);
    EXPECT_EQ(count("cuCtxPushCurrent_v2"), count("cuCtxPopCurrent_v2"));
  }

 private:
  int64_t live_before_ = count("live objects");
};

}  // namespace pippin::cuda
