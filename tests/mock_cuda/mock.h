#pragma once

// A stand-in for NVIDIA's four libraries, with two GPUs that are the host in disguise. It is as
// strict and as lazy as the documentation allows: calls need a current context, device memory
// faults when the host touches it, and no work runs until something waits for it.

#include <deque>
#include <functional>
#include <mutex>
#include <type_traits>

#include "devices/cuda/nvidia.h"
#include "pippin/dtype.h"

using namespace pippin::cuda;

// A definition that strays from Pippin's declaration then fails to compile.
#define PIPPIN_EXPORT(name, Signature) \
  extern "C" __attribute__((visibility("default"))) std::type_identity_t<Signature> name;
PIPPIN_CUDA_FUNCTIONS(PIPPIN_EXPORT)
PIPPIN_NVRTC_FUNCTIONS(PIPPIN_EXPORT)
PIPPIN_CUBLAS_FUNCTIONS(PIPPIN_EXPORT)
PIPPIN_CUDNN_FUNCTIONS(PIPPIN_EXPORT)

/// Makes one call of a function return `status`, after `skipped` more have gone through.
PIPPIN_EXPORT(mock_fail, void(const char* function, int status, int skipped))
/// Sets "driver version", "device count", "compute major" or "memory". "kernel ms", "cublas ms" and
/// "cudnn ms" make each launch or call that much slower. While "idle" is 1, work is dropped and
/// takes no time.
PIPPIN_EXPORT(mock_set, void(const char* setting, int64_t value))
/// The calls of a function so far, or "live objects", or "misuses": calls that broke a rule.
PIPPIN_EXPORT(mock_count, int64_t(const char* what))
/// Restores the settings and zeroes the counts of calls.
PIPPIN_EXPORT(mock_reset, void())

namespace mock {

using Work = std::function<void()>;

/// Holds the mock's one lock, counts the call, and decides whether it fails.
struct Call {
  Call(const char* function, bool needs_context);

  std::unique_lock<std::recursive_mutex> lock;
  int status = 0;
};

#define MOCK_CALL(needs_context)                  \
  const mock::Call call(__func__, needs_context); \
  if (call.status != 0) return call.status

/// Reports a broken rule, and returns a status for it.
int misuse(const char* what);
int enqueue(CUstream stream, Work work);
/// Enqueues a wait of as many milliseconds as a setting says.
void delay(CUstream stream, const char* setting);
int64_t setting(const char* name);
bool is_device_memory(const void* address, size_t bytes = 1);

int64_t& live_objects();

template <class Object>
int create(Object** result, Object object = {}) {
  ++live_objects();
  *result = new Object(std::move(object));
  return 0;
}

template <class Object>
int destroy(Object* object) {
  --live_objects();
  delete object;
  return 0;
}

/// Elements of f16, bf16 or f32.
double load(pippin::DType dtype, const void* base, int64_t index);
void store(pippin::DType dtype, void* base, int64_t index, double value);

}  // namespace mock
