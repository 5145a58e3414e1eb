#pragma once

#include <gtest/gtest.h>

#include "devices/cuda/cuda_device.h"

namespace pippin::cuda {

inline Folders mock_folders() { return {own_binary().parent_path() / "../tests/mock_cuda"}; }

/// A test on the stand-in for NVIDIA's libraries. It fails if it leaks, or breaks one of CUDA's
/// rules.
class MockGpuTest : public testing::Test {
 public:
  MockGpuTest() {
    const SharedLibrary library = find_library(mock_folders(), {"libcuda.so.1"});
    library.load(inject, "mock_fail");
    library.load(set, "mock_set");
    library.load(count, "mock_count");
    void (*reset)() = nullptr;
    library.load(reset, "mock_reset");
    reset();
    live_before_ = count("live objects");
  }

  ~MockGpuTest() override {
    EXPECT_EQ(count("live objects"), live_before_);
    EXPECT_EQ(count("misuses"), 0);
    EXPECT_EQ(count("cuCtxPushCurrent_v2"), count("cuCtxPopCurrent_v2"));
  }

 protected:
  void (*inject)(const char* function, int status, int skipped) = nullptr;
  void (*set)(const char* setting, int64_t value) = nullptr;
  int64_t (*count)(const char* what) = nullptr;

 private:
  int64_t live_before_ = 0;
};

}  // namespace pippin::cuda
